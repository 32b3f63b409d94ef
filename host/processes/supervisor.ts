import { once } from 'node:events';
import { existsSync } from 'node:fs';
import type { Duplex } from 'node:stream';
import {
  processFile,
  type CommandSpec,
  type CredentialHelperPaths,
  type OpenCommandMessage,
  type ProcessSpec,
  type Stopped,
  type Supervisor,
} from '../../agentctl/protocol.ts';
import type { Config } from '../../contract/config.ts';
import { milliseconds } from '../../contract/duration.ts';
import type { Size } from '../../contract/frames.ts';
import type { Environment } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { send } from '../../system/messages.ts';
import { MachineGoneError } from '../machines/link.ts';
import { openAgentctlStream, type AgentctlConnections } from './connections.ts';
import type { ProcessOutput } from './output.ts';

/**
 * One agentctl, which runs processes so that they outlive the worker. It is started by the first call that needs it.
 */
export interface SupervisorClient extends Pick<
  Supervisor,
  'awaitGate' | 'openGate' | 'awaitExit' | 'awaitQuestion' | 'answerQuestion'
> {
  /** The folder in which agentctl keeps its state. */
  folder: string;
  /** Starts a process, unless this agentctl has started one of that name. `requestEnv` is not treated as secret. */
  start: (process: ProcessToStart, requestEnv: Environment) => ReturnType<Supervisor['start']>;
  /** Installs the git credential helper and the shims. It also reconnects, so that the helper has a worker to ask. */
  installHelpers: () => Promise<CredentialHelperPaths>;
  /** Starts a command, or attaches to the agent's terminal. Returns a stream of the frames in contract/frames.ts. */
  openCommand: (command: Omit<CommandSpec, 'graceMs'> | { attach: Size }) => Promise<Duplex>;
  /** Starts agentctl while other work continues. If that fails, so does its first use. */
  connectInBackground: () => void;
  /** An agentctl of the first release has no such method, and so tells nothing. */
  inspect: () => ReturnType<Supervisor['inspect']>;
  /** Whether this host's disk shows an agent that has started and not ended. It needs no connection, so it is false for another machine. */
  isAgentSeenWorking: () => boolean;
  /** Ends the agent and what it has started. */
  endAgent: () => Promise<Stopped>;
  /** Ends every process, and lets agentctl exit. Its output is then complete in the launch's log. */
  stop: () => Promise<Stopped>;
}

type ProcessToStart = Omit<ProcessSpec, 'log' | 'maxLogBytes' | 'secrets' | 'graceMs'>;

interface SupervisorOptions {
  connections: AgentctlConnections;
  machine: Machine;
  folder: string;
  output: ProcessOutput;
  timing: Pick<Config['timing'], 'stopGrace' | 'workerWait'>;
  maxLogBytes: number;
  signal: AbortSignal;
}

export const NOTHING_RAN: Stopped = { exits: {}, survivors: [], tokens: [] };

export function createSupervisorClient(options: SupervisorOptions): SupervisorClient {
  const { connections, machine, folder, output, timing, maxLogBytes, signal } = options;
  const agentctl = connections.of(machine, folder, signal);
  const graceMs = milliseconds(timing.stopGrace);
  /** A restarted worker may join a process at any of these calls, so each makes sure that the output is followed. */
  const following =
    <Call, Result>(method: (call: Call) => Result) =>
    (call: Call) => {
      output.follow();
      return method(call);
    };

  return {
    folder,
    async start(process, requestEnv) {
      await output.prepare?.();
      output.follow();
      return agentctl.start({
        ...process,
        graceMs,
        log: output.logFile,
        maxLogBytes,
        secrets: output.secretsFor(process.env, requestEnv),
      });
    },
    awaitGate: following((call) => agentctl.awaitGate(call)),
    openGate: following((call) => agentctl.openGate(call)),
    awaitExit: following((call) => agentctl.awaitExit(call)),
    awaitQuestion: (call) => agentctl.awaitQuestion(call),
    answerQuestion: (call) => agentctl.answerQuestion(call),
    inspect: () => agentctl.inspect({}).catch(() => ({ tokens: [] })),
    isAgentSeenWorking: () =>
      existsSync(processFile(folder, 'agent', 'claim')) && !existsSync(processFile(folder, 'agent', 'exit')),
    endAgent: () => agentctl.endAgent({ graceMs }),
    installHelpers: () => agentctl.equip({ waitMs: milliseconds(timing.workerWait) }),

    async openCommand(command) {
      const message: OpenCommandMessage = { open: 'attach' in command ? command : { ...command, graceMs } };
      const stream = await openAgentctlStream(machine, folder);
      send(stream, message);
      await once(stream, 'readable');
      return stream;
    },

    connectInBackground() {
      connections.connectInBackground(machine, folder);
    },

    async stop() {
      let stopped = NOTHING_RAN;
      try {
        if (connections.has(folder) || (await machine.kindOf(folder))) stopped = await agentctl.stop({ graceMs });
      } catch (error) {
        if (!(error instanceof MachineGoneError)) throw error;
      } finally {
        connections.close(folder);
      }
      await output.finish();
      return stopped;
    },
  };
}
