import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { connect } from '../dist/client/index.js';
import { startForge } from '../test/support/forge.ts';
import { writeFiles } from '../test/support/git.ts';
import { startGithub } from '../test/support/github.ts';

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** The embedded stack as a user has it, in a folder of its own, and a forge on loopback. */
export async function startRig() {
  const root = mkdtempSync(join(tmpdir(), 'slipway-bench-'));
  const github = await startGithub(join(root, 'github'));
  const scripted = { command: ['sh', '-c', 'eval "$SCRIPT"'], format: 'claude', acp: [], interactive: [] };
  const config = { credentials: [{ host: github.host, app: github.app }], agents: { scripted } };
  writeFiles(root, { 'home/config.yaml': JSON.stringify(config) });
  const env = { ...process.env, SLIPWAY_HOME: join(root, 'home'), TEMPORAL_ADDRESS: '', TEMPORAL_PROFILE: '' };
  const cli = (...args: string[]) =>
    execa(process.execPath, [join(import.meta.dirname, '../dist/cli/main.js'), ...args], { env });
  const [slipway, forge] = [await connect({ env }), await startForge(root)];
  const workerPid = (): number => JSON.parse(readFileSync(join(root, 'home/worker.json'), 'utf8')).process.pid;
  return {
    root,
    cli,
    slipway,
    forge,
    github,
    workerPid,
    /** The proportional set size of the worker and its command runner together, in MB. Linux only. */
    async workerMemory() {
      const runner = (await execa`pgrep -P ${workerPid()} -f runner-process`).stdout;
      const sizeOf = (pid: string | number) =>
        Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))?.[1]);
      return ((sizeOf(workerPid()) + sizeOf(runner)) * 1024) / 1e6;
    },
    async close() {
      await slipway.close();
      forge.close();
      github.close();
      await cli('down');
      rmSync(root, { recursive: true, force: true });
    },
  };
}
