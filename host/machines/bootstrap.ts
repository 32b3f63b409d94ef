import type { Duplex } from 'node:stream';
import { z } from 'zod';
import { BRIDGE, type Hello } from '../../agentctl/protocol.ts';
import { shellWord } from '../../contract/text.ts';
import type { AgentctlBundle } from './agentctl-bundle.ts';
import type { Shell } from './drivers/driver.ts';

export interface BootstrapOptions {
  /** The first that can be written to is Slipway's folder there. */
  roots: string[];
  path: string[];
  /** Names the launch. */
  owner: string;
  agentctlBundle: AgentctlBundle;
}

const MOST_CHATTER = 1024 * 1024;
const helloSchema = z.object({ root: z.string().startsWith('/'), env: z.record(z.string(), z.string()) });

/** Runs before anything has been delivered, and must get as far as its first check on any Node. */
const LOADER = `
var fs = require("fs"), path = require("path"), boot = JSON.parse(process.argv[1]);
function fail(problem) { console.error(problem); process.exit(1); }
if (parseInt(process.versions.node) < 20) fail("Its Node is " + process.version + ", and 20 or later is needed.");
var root = boot.roots.map(function (it) { return it.replace(/^~/, process.env.HOME || "/dev/null"); }).find(function (it) {
  try { fs.mkdirSync(it, { recursive: true, mode: 448 }); fs.accessSync(it, fs.constants.W_OK); return true; } catch (error) { return false; }
});
if (!root) fail("It cannot write to " + boot.roots.join(" or ") + ".");
root = fs.realpathSync(root);
var folder = path.join(root, "agentctl", boot.hash), chunks = [], size = 0;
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

/** Turns a shell into agentctl's bridge, which it delivers unless that is cached there. */
export async function bootstrap(
  { stream, stderr: complaint }: Shell,
  { roots, path, owner, agentctlBundle }: BootstrapOptions,
): Promise<Hello> {
  const boot = JSON.stringify({ roots, owner, hash: agentctlBundle.hash, size: agentctlBundle.bytes.length });
  // In braces, so that the shell has read all of it before Node takes over the input. With SSH_CLIENT set, each
  // `bash -c` would read ~/.bashrc in place of BASH_ENV.
  stream.write(`{
${path
  .map((folder) => `export PATH=${shellWord(folder)}:"$PATH"`)
  .reverse()
  .join('\n')}
unset SSH_CLIENT SSH2_CLIENT
for program in git node; do command -v $program >/dev/null || missing="\${missing:+$missing and }$program"; done
[ -z "$missing" ] || { echo "It has no $missing on its PATH, $PATH." >&2; exit 1; }
exec node -e ${shellWord(LOADER)} ${shellWord(boot)}
}\n`);
  for (;;) {
    const { word, chatter } = await nextWord(stream);
    if (word === undefined)
      throw new Error((await complaint) || chatter.trim().slice(-500) || 'The connection was closed.');
    if (word !== 'send') return helloSchema.parse(JSON.parse(word));
    stream.write(agentctlBundle.bytes);
  }
}

/** The next line that is Slipway's. A login script may print others first. What follows it stays in the stream. */
function nextWord(stream: Duplex): Promise<{ word?: string; chatter: string }> {
  let heard = Buffer.alloc(0);
  return new Promise((resolve) => {
    const settle = (word?: string) => {
      stream.off('data', hear).off('close', giveUp).pause();
      resolve({ word, chatter: heard.toString() });
    };
    const giveUp = () => {
      settle();
    };
    const hear = (chunk: Buffer) => {
      heard = Buffer.concat([heard, chunk]);
      const start = heard.indexOf(`\n${BRIDGE.prefix}`);
      const end = start < 0 ? -1 : heard.indexOf('\n', start + 1);
      if (end < 0 && heard.length > MOST_CHATTER) stream.destroy();
      if (end < 0) return;
      settle(heard.subarray(start + 1 + BRIDGE.prefix.length, end).toString());
      if (end + 1 < heard.length) stream.unshift(heard.subarray(end + 1));
    };
    if (stream.destroyed) giveUp();
    else stream.on('data', hear).on('close', giveUp).resume();
  });
}
