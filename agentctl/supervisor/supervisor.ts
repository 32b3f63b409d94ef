import { realpathSync } from 'node:fs';
import type { Socket } from 'node:net';
import { messageOf } from '../../contract/failure.ts';
import type { ProcessName } from '../../contract/log.ts';
import { endProcesses, type ProcessSelector } from '../../system/end-processes.ts';
import { errorCode } from '../../system/files.ts';
import { shortHash } from '../../system/home.ts';
import { identifyChild } from '../../system/process-table.ts';
import { startChild, type Child } from './child.ts';
import { openClaims } from './claims.ts';
import { reply } from '../commands/caller.ts';
import { startFailure, openCommand, type OpenCommand } from '../commands/open.ts';
import { installHelpers } from '../credentials/install-helpers.ts';
import type { Relay } from '../credentials/relay.ts';
import {
  MARKER,
  type Exit,
  type Exited,
  type OpenCommandMessage,
  type ProcessSpec,
  type Supervisor,
} from '../protocol.ts';
import { markerFile } from '../spawn.ts';

interface SupervisorOptions {
  folder: string;
  socketPath: string;
  /** The values that are masked in every log. More are added while the run goes on. */
  secrets: string[];
  relay: Relay;
  /** Keeps agentctl alive until a promise has settled. */
  keepAliveUntil: (work: Promise<unknown>) => void;
}

/** Starts a command for the caller on a socket, and returns the handler for that caller's messages. */
type Open = (message: OpenCommandMessage, socket: Socket) => (message: object) => void;

/** How long an agent gets to report what it has used, before SIGTERM. */
const MAX_REPORT_WAIT_MS = 2000;

/** Starts, tracks and stops the processes of one run. */
export function createSupervisor(options: SupervisorOptions): Supervisor & { open: Open } {
  const { folder, socketPath, secrets, relay, keepAliveUntil } = options;
  const claims = openClaims(folder);
  const children = new Map<ProcessName, Child>();
  const commands = new Set<OpenCommand>();
  const markerValue = shortHash(folder);
  // Marks the processes of the agent alone. With the hash in its name, it replaces no variable of the request's.
  const agentMarker = `${MARKER}_${markerValue}`;
  const file = markerFile(realpathSync(folder));
  const withMarker = (env: ProcessSpec['env']) => ({ ...env, [MARKER]: markerValue });
  const end = (selector: ProcessSelector, graceMs: number, reason?: Exited['endedFor']) => {
    const prepared = children.get('agent')?.prepareEnd(Math.min(graceMs, MAX_REPORT_WAIT_MS), reason);
    const killing = Promise.resolve(prepared).then(() => endProcesses(selector, graceMs));
    // Finish killing the processes even if the worker that asked for it dies.
    keepAliveUntil(killing);
    return killing;
  };
  const endAgent = (graceMs: number, reason?: Exited['endedFor']) =>
    end({ marker: `${agentMarker}=agent`, leaders: claims.leaders(['agent']) }, graceMs, reason);
  const endAll = (graceMs: number) => {
    for (const command of commands) command.hangUp();
    const leaders = [...claims.leaders(), ...[...commands].flatMap(({ leader }) => leader ?? [])];
    return end({ marker: `${MARKER}=${markerValue}`, file, leaders }, graceMs);
  };
  const exitOf = async (name: ProcessName) => (await children.get(name)?.exited) ?? claims.readExit(name);

  async function describeStop(names: ProcessName[], survivors: number[]) {
    const exits: Partial<Record<ProcessName, Exit>> = {};
    for (const name of names)
      exits[name] = survivors.includes(children.get(name)?.pid ?? 0) ? { kind: 'lost' } : await exitOf(name);
    return { exits, survivors, tokens: relay.collectTokens() };
  }

  function startClaimed(spec: ProcessSpec): void {
    const { name } = spec;
    try {
      // Also mask each secret's JSON-escaped form, which is how it appears in an agent's events.
      const variants = new Set(spec.secrets.flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)]));
      secrets.push(...[...variants].filter((secret) => !secrets.includes(secret)));
      const child = startChild(
        folder,
        { ...spec, secrets, env: { ...withMarker(spec.env), ...(name === 'agent' && { [agentMarker]: 'agent' }) } },
        { endRun: () => void endAll(spec.graceMs), endAgent: () => void endAgent(spec.graceMs) },
      );
      const leader = child.pid === undefined ? undefined : identifyChild(child.pid);
      if (leader) claims.saveLeader(name, leader);
      const exited = child.exited.then((exit) => {
        claims.saveExit(name, exit);
        return exit;
      });
      children.set(name, { ...child, exited });
      keepAliveUntil(Promise.all([exited, child.outputClosed]));
    } catch (error) {
      claims.saveExit(name, { kind: 'unstartable', code: errorCode(error) ?? messageOf(error) });
    }
  }

  return {
    async start(spec) {
      if (claims.take(spec.name)) startClaimed(spec);
      return children.get(spec.name)?.pid === undefined ? exitOf(spec.name) : { kind: 'running' };
    },
    async awaitGate({ name }) {
      const child = children.get(name);
      return child ? Promise.race([child.gated, child.exited]) : claims.readExit(name);
    },
    openGate({ name, line, timeoutMs }) {
      children.get(name)?.openGate(line, timeoutMs);
      return Promise.resolve(null);
    },
    awaitExit: ({ name }) => exitOf(name),
    equip({ waitMs }) {
      relay.setWorkerWait(waitMs);
      return Promise.resolve(installHelpers(folder, socketPath));
    },
    open({ open: spec }, socket) {
      try {
        if ('attach' in spec) {
          const attach = children.get('agent')?.attach;
          if (!attach) throw new Error("the agent's terminal no longer exists");
          return attach(socket, spec.attach);
        }
        const command = openCommand(folder, { ...spec, env: withMarker(spec.env) }, socket);
        commands.add(command);
        const onClosed = () => {
          if (spec.isAlone) void endAll(spec.graceMs);
          commands.delete(command);
        };
        keepAliveUntil(command.closed.then(onClosed));
        return command.onMessage;
      } catch (error) {
        reply(socket, startFailure(error));
        socket.end();
        return () => undefined;
      }
    },
    awaitQuestion: async ({ known }) =>
      (await children.get('agent')?.questions.awaitChange(known)) ?? { hasEnded: true },
    inspect: () => Promise.resolve({ session: children.get('agent')?.session?.(), tokens: relay.listTokens() }),
    answerQuestion({ question, approved }) {
      children.get('agent')?.questions.answer(question, approved);
      return Promise.resolve(null);
    },
    endAgent: async ({ graceMs }) => describeStop(['agent'], await endAgent(graceMs, 'interruption')),
    async stop({ graceMs }) {
      const survivors = await endAll(graceMs);
      return describeStop(claims.names(), survivors);
    },
  };
}
