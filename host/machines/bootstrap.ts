import type { Duplex } from 'node:stream';
import * as z from 'zod';
import { BRIDGE, type Hello } from '../../agentctl/protocol.ts';
import { shellWord } from '../../contract/text.ts';
import type { AgentctlBundle } from './agentctl-bundle.ts';
import type { Shell } from './drivers/driver.ts';

export interface BootstrapOptions {
  /** Candidates for Slipway's folder on the remote machine. The first writable one is used. */
  roots: string[];
  /** Folders to put at the front of PATH. */
  path: string[];
  /** Identifies the launch. */
  owner: string;
  /** agentctl's bundles: to upload, or the folder in which the machine has them. */
  agentctl: AgentctlBundle | string;
}

/** How much a shell may print before the next protocol line. Past this, the stream is closed. */
const MAX_LOGIN_OUTPUT_BYTES = 1024 * 1024;
const helloSchema = z.object({ root: z.string().startsWith('/'), env: z.record(z.string(), z.string()) });

/** Runs on the remote machine before agentctl is uploaded. It must reach its version check on any version of Node. */
const LOADER = `
var fs = require("fs"), path = require("path"), boot = JSON.parse(process.argv[1]);
function fail(problem) { console.error(problem); process.exit(1); }
if (parseInt(process.versions.node) < 20) fail("Its Node is " + process.version + ", and 20 or later is needed.");
var root = boot.roots.map(function (it) { return it.replace(/^~/, process.env.HOME || "/dev/null"); }).find(function (it) {
  try { fs.mkdirSync(it, { recursive: true, mode: 448 }); fs.accessSync(it, fs.constants.W_OK); return true; } catch (error) { return false; }
});
if (!root) fail("It cannot write to " + boot.roots.join(" or ") + ".");
root = fs.realpathSync(root);
if (process.env.SLIPWAY_CA_CERTS) process.env.NODE_EXTRA_CA_CERTS = process.env.SLIPWAY_CA_CERTS;
delete process.env.SLIPWAY_CA_CERTS;
var folder = boot.installed || path.join(root, "agentctl", boot.hash), chunks = [], size = 0;
function serve() { require(folder + "/bridge.cjs").serve(root, folder, boot.owner); }
function take(chunk) {
  chunks.push(chunk);
  if ((size += chunk.length) < boot.size) return;
  process.stdin.off("data", take);
  var part = folder + "." + process.pid;
  try {
    JSON.parse(require("zlib").gunzipSync(Buffer.concat(chunks))).forEach(function (file) {
      fs.mkdirSync(path.dirname(part + "/" + file[0]), { recursive: true });
      fs.writeFileSync(part + "/" + file[0], file[1], "base64");
    });
    fs.renameSync(part, folder);
  } catch (error) {
    fs.rmSync(part, { recursive: true, force: true });
    if (!fs.existsSync(folder)) fail(error.message);
  }
  serve();
}
if (fs.existsSync(folder)) serve();
else { console.log("\\n${BRIDGE.prefix}send"); process.stdin.on("data", take); }`;

/** Starts agentctl's bridge in a remote shell. Uploads agentctl first, unless the machine has it cached. */
export async function bootstrap(
  { stream, stderr }: Shell,
  { roots, path, owner, agentctl }: BootstrapOptions,
): Promise<Hello> {
  const bundle = typeof agentctl === 'string' ? undefined : agentctl;
  const source = bundle ? { hash: bundle.hash, size: bundle.bytes.length } : { installed: agentctl };
  const boot = JSON.stringify({ roots, owner, ...source });
  // The braces make the shell read the whole script before Node takes over stdin. SSH_CLIENT is unset because it makes
  // each `bash -c` read ~/.bashrc instead of BASH_ENV. NODE_EXTRA_CA_CERTS is hidden from Node's start, whose time it
  // would double.
  stream.write(`{
${path
  .map((folder) => `export PATH=${shellWord(folder)}:"$PATH"`)
  .reverse()
  .join('\n')}
export SLIPWAY_CA_CERTS="\${NODE_EXTRA_CA_CERTS-}"
unset SSH_CLIENT SSH2_CLIENT NODE_EXTRA_CA_CERTS
for program in git node; do command -v $program >/dev/null || missing="\${missing:+$missing and }$program"; done
[ -z "$missing" ] || { echo "It has no $missing on its PATH, $PATH." >&2; exit 1; }
exec node -e ${shellWord(LOADER)} ${shellWord(boot)}
}\n`);
  for (;;) {
    const { line, output } = await readProtocolLine(stream);
    if (line === undefined)
      throw new Error((await stderr) || output.trim().slice(-500) || 'The connection was closed.');
    if (line !== 'send') return helloSchema.parse(JSON.parse(line));
    stream.write(bundle?.bytes ?? '');
  }
}

/**
 * Reads the next protocol line, and returns it without its prefix. A login script may print other lines first, so
 * `output` has all that was read. Bytes after the protocol line stay in the stream.
 */
function readProtocolLine(stream: Duplex): Promise<{ line?: string; output: string }> {
  let received = Buffer.alloc(0);
  return new Promise((resolve) => {
    const finish = (line?: string) => {
      stream.off('data', onData).off('close', onClose).pause();
      resolve({ line, output: received.toString() });
    };
    const onClose = () => {
      finish();
    };
    const onData = (chunk: Buffer) => {
      received = Buffer.concat([received, chunk]);
      const start = received.indexOf(`\n${BRIDGE.prefix}`);
      const end = start < 0 ? -1 : received.indexOf('\n', start + 1);
      if (end < 0 && received.length > MAX_LOGIN_OUTPUT_BYTES) stream.destroy();
      if (end < 0) return;
      finish(received.subarray(start + 1 + BRIDGE.prefix.length, end).toString());
      if (end + 1 < received.length) stream.unshift(received.subarray(end + 1));
    };
    if (stream.destroyed) onClose();
    else stream.on('data', onData).on('close', onClose).resume();
  });
}
