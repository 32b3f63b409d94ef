import { realpathSync } from 'node:fs';
import type { Socket } from 'node:net';
import { messageOf } from '../../contract/failure.ts';
import type { ProcessName } from '../../contract/log.ts';
import { endProcesses } from '../../system/end-processes.ts';
import { errorCode } from '../../system/files.ts';
import { shortHash } from '../../system/home.ts';
import { identifyChild } from '../../system/process-table.ts';
import { startChild, type Child } from './child.ts';
import { claimsIn } from './claims.ts';
import { reply } from '../commands/caller.ts';
import { notStarted, openCommand, type OpenCommand } from '../commands/open.ts';
import { installKit } from '../credentials/install-helpers.ts';
import type { Relay } from '../credentials/relay.ts';
import { MARKER, type Exit, type OpenCommandMessage, type ProcessSpec, type Supervisor } from '../protocol.ts';
import { markFile } from '../spawn.ts';

interface Surroundings {
  folder: string;
  socketPath: string;
  /** What is masked in every log. It grows. */
  secrets: string[];
  relay: Relay;
  /** Keeps agentctl alive until a promise has settled. */
  stayFor: (work: Promise<unknown>) => void;
}

/** Starts a command for the caller on a socket, and returns what hears that caller's input. */
type Open = (opening: OpenCommandMessage, socket: Socket) => (message: object) => void;

/** Owns the processes of one run. */
export function createSupervisor(surroundings: Surroundings): Supervisor & { open: Open } {
  const { folder, socketPath, secrets, relay, stayFor } = surroundings;
  const claims = claimsIn(folder);
  const children = new Map<ProcessName, Child>();
  const commands = new Set<OpenCommand>();
  const mark = shortHash(folder);
  const file = markFile(realpathSync(folder));
  const marked = (env: ProcessSpec['env']) => ({ ...env, [MARKER]: mark });
  const endAll = (graceMs: number) => {
    for (const command of commands) command.hangUp();
    const leaders = [...claims.leaders(), ...[...commands].flatMap(({ leader }) => leader ?? [])];
    const ending = endProcesses({ marker: `${MARKER}=${mark}`, file, leaders }, graceMs);
    // It is seen through, even if the worker that asked for it dies.
    stayFor(ending);
    return ending;
  };
  const exitOf = async (name: ProcessName) => (await children.get(name)?.exited) ?? claims.exitOf(name);

  function begin(spec: ProcessSpec): void {
    const { name } = spec;
    try {
      // An agent's events hold a secret as JSON spells it.
      const spellings = new Set(spec.secrets.flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)]));
      secrets.push(...[...spellings].filter((secret) => !secrets.includes(secret)));
      const child = startChild(folder, { ...spec, secrets, env: marked(spec.env) }, () => void endAll(spec.graceMs));
      const leader = child.pid === undefined ? undefined : identifyChild(child.pid);
      if (leader) claims.noteLeader(name, leader);
      const exited = child.exited.then((exit) => {
        claims.noteExit(name, exit);
        return exit;
      });
      children.set(name, { ...child, exited });
      stayFor(Promise.all([exited, child.silent]));
    } catch (error) {
      claims.noteExit(name, { kind: 'unstartable', code: errorCode(error) ?? messageOf(error) });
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
    equip({ waitMs }) {
      relay.setPatience(waitMs);
      return Promise.resolve(installKit(folder, socketPath));
    },
    open({ open: spec }, socket) {
      try {
        if ('attach' in spec) {
          const attach = children.get('agent')?.attach;
          if (!attach) throw new Error("the agent's terminal is gone");
          return attach(socket, spec.attach);
        }
        const command = openCommand(folder, { ...spec, env: marked(spec.env) }, socket);
        commands.add(command);
        const forget = () => {
          if (spec.isAlone) void endAll(spec.graceMs);
          commands.delete(command);
        };
        stayFor(command.over.then(forget));
        return command.hear;
      } catch (error) {
        reply(socket, notStarted(error));
        socket.end();
        return () => undefined;
      }
    },
    async stop({ graceMs }) {
      const survivors = await endAll(graceMs);
      const exits: Partial<Record<ProcessName, Exit>> = {};
      for (const name of claims.names()) {
        exits[name] = survivors.includes(children.get(name)?.pid ?? 0) ? { kind: 'lost' } : await exitOf(name);
      }
      return { exits, survivors, tokens: relay.handBack() };
    },
  };
}
