import { realpathSync } from 'node:fs';
import type { ProcessName } from '../contract/log.ts';
import { endProcesses } from '../system/end-processes.ts';
import { errorCode } from '../system/files.ts';
import { shortHash } from '../system/home.ts';
import { identify } from '../system/process-table.ts';
import { markFile, startChild, type Child } from './child.ts';
import { claimsIn } from './claims.ts';
import { MARKER, type Exit, type ProcessSpec, type Supervisor } from './protocol.ts';

/** Owns the processes of one run. `stayFor` keeps agentctl alive until a promise has settled. */
export function createSupervisor(folder: string, stayFor: (work: Promise<unknown>) => void): Supervisor {
  const claims = claimsIn(folder);
  const children = new Map<ProcessName, Child>();
  const mark = shortHash(folder);
  const file = markFile(realpathSync(folder));
  const endAll = (graceMs: number) =>
    endProcesses({ marker: `${MARKER}=${mark}`, file, leaders: claims.leaders() }, graceMs);
  const exitOf = async (name: ProcessName) => (await children.get(name)?.exited) ?? claims.exitOf(name);

  function begin(spec: ProcessSpec): void {
    const { name } = spec;
    try {
      const child = startChild(folder, { ...spec, env: { ...spec.env, [MARKER]: mark } }, () => {
        stayFor(endAll(spec.graceMs));
      });
      const leader = child.pid === undefined ? undefined : identify(child.pid);
      if (leader) claims.noteLeader(name, leader);
      const exited = child.exited.then((exit) => {
        claims.noteExit(name, exit);
        return exit;
      });
      children.set(name, { ...child, exited });
      stayFor(Promise.all([exited, child.silent]));
    } catch (error) {
      claims.noteExit(name, { kind: 'unstartable', code: errorCode(error) ?? String(error) });
    }
  }

  return {
    async start(spec) {
      if (claims.take(spec.name)) begin(spec);
      return children.get(spec.name)?.pid === undefined ? exitOf(spec.name) : { kind: 'running' };
    },
    async awaitGate({ name }) {
      const child = children.get(name);
      return child ? Promise.race([child.gated, child.exited]) : claims.exitOf(name);
    },
    openGate({ name, line, timeoutMs }) {
      children.get(name)?.openGate(line, timeoutMs);
      return Promise.resolve(null);
    },
    awaitExit: ({ name }) => exitOf(name),
    async stop({ graceMs }) {
      const survivors = await endAll(graceMs);
      const exits: Partial<Record<ProcessName, Exit>> = {};
      for (const name of claims.names()) {
        exits[name] = survivors.includes(children.get(name)?.pid ?? 0) ? { kind: 'lost' } : await exitOf(name);
      }
      return { exits, survivors };
    },
  };
}
