import { spawn, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { writeFiles } from '../support/git.ts';
import { useSandbox } from '../support/sandbox.ts';
import { cliOf } from './releases.ts';

/** One `SLIPWAY_HOME` and one task queue, on which any build can run its worker and its command line. */
export function useInstallation() {
  const token = randomUUID();
  const { root, env, path, remote } = useSandbox({
    TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS,
    SLIPWAY_TASK_QUEUE: `upgrade-${randomUUID()}`,
    SLIPWAY_GATEWAY_TOKEN: token,
  });
  const home = env.SLIPWAY_HOME ?? '';
  let worker: ChildProcess | undefined;

  const node = (args: string[], { reject = true } = {}) =>
    execa(process.execPath, args, { cwd: root, env, extendEnv: false, stdin: 'ignore', reject });

  return {
    ...{ env, path, remote, node },
    writeConfig: (config: object) => writeFiles(home, { 'config.yaml': JSON.stringify(config) }),
    /** The running worker's gateway. */
    gateway: () => ({ url: JSON.parse(readFileSync(join(home, 'worker.json'), 'utf8')).gateway as string, token }),

    /** Runs a command, and returns its standard output. Rejects unless it exits with 0. */
    cli: async (build: string, ...args: string[]) => (await node([cliOf(build), ...args])).stdout,
    /** Runs a command with `--json`, and parses its output. Rejects only if that is not JSON. */
    async json(build: string, command: string, ...args: string[]) {
      const { stdout, stderr } = await node([cliOf(build), command, '--json', ...args], { reject: false });
      if (!stdout) throw new Error(`\`slipway ${command}\` printed no JSON: ${stderr}`);
      return JSON.parse(stdout);
    },

    /** Resolves once the build's worker takes launches. */
    async startWorker(build: string) {
      const child = spawn(process.execPath, [cliOf(build), 'worker'], {
        env,
        stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      });
      worker = child;
      let log = '';
      child.stderr?.on('data', (chunk: Buffer) => (log += chunk.toString()));
      const [message] = await Promise.race([once(child, 'message'), once(child, 'exit')]);
      if (typeof message !== 'object' || message === null || message.failure)
        throw new Error(`The worker of ${build} did not start: ${JSON.stringify(message)}\n${log}`);
      child.disconnect();
    },
    /** Stops the worker as a service manager does. Its agents keep running. */
    async stopWorker() {
      if (worker?.kill('SIGTERM')) await once(worker, 'exit');
    },
  };
}
