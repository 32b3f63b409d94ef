import { randomUUID } from 'node:crypto';
import { basename } from 'node:path';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { DEFAULT_SIZE } from '../../contract/frames.ts';
import type { CommandCall } from '../../contract/terminal.ts';
import type { Environment } from '../../system/home.ts';
import { unlessAborted } from '../../system/promises.ts';
import { childEnvironment } from '../context/child-environment.ts';
import type { OpenRun, RunContext } from '../context/run-context.ts';
import type { ProcessContext } from '../context/start-process.ts';
import { withPathRepair } from '../credentials/managed.ts';
import type { SupervisorClient } from '../processes/supervisor.ts';
import { hasAgentStarted, lastRun, type LaunchRecord } from '../records/record.ts';
import type { RunKey } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import { agentSupervisorIdOf } from '../records/turns.ts';
import { JOB_PREFIX, type Jobs } from '../runtime/jobs.ts';

export interface CommandDependencies {
  records: Pick<RecordStore, 'require'>;
  jobs: Pick<Jobs, 'join'>;
  openRun: OpenRun;
}

/** Connects a command's stream of frames to its caller, and settles when either side has ended. */
export type Relay = (stream: Duplex) => Promise<void>;

const POLL_MS = 50;

/**
 * Runs a command in a launch's workspace. During a run, it is part of that run. Afterwards it gets an agentctl of its
 * own, and no lease.
 */
export function withCommand(
  dependencies: CommandDependencies,
  id: string,
  call: CommandCall,
  callerGone: AbortSignal,
  relay: Relay,
): Promise<void> {
  const { records, jobs, openRun } = dependencies;
  return jobs.join(JOB_PREFIX.command(id) + randomUUID(), async (jobAborted) => {
    const signal = AbortSignal.any([jobAborted, callerGone]);
    // Destroying a remote stream ends it. It is unpiped first, so that the caller can still be sent the reason.
    const serve = (stream: Duplex) => unlessAborted(relay(stream), signal).finally(() => stream.unpipe().destroy());
    // While a run is checking out or closing, this waits.
    for (;;) {
      const record = await records.require(id);
      const { id: runId, end } = lastRun(record);
      if (call.attach) requireTerminal(record);
      if (end) {
        const supervisorId = `command-${randomUUID()}`;
        const run = openRun(record, runId, { signal, defaultErrorCode: 'EXEC_FAILED', supervisorId });
        return withTemporarySupervisor(run, () => openCommand(run, call, true).then(serve));
      }
      const stream = await openInRun(dependencies, { id, runId }, call);
      if (stream) return serve(stream);
      await unlessAborted(sleep(POLL_MS), signal);
    }
  });
}

/**
 * Starts a command in an open run. Returns undefined if the run cannot take one now. The start is registered as a
 * step's job, so a run that closes meanwhile waits for the start, and then stops the command.
 */
function openInRun({ records, jobs, openRun }: CommandDependencies, { id, runId }: RunKey, call: CommandCall) {
  return jobs.join(JOB_PREFIX.step(runId) + randomUUID(), async (signal) => {
    const run = openRun(await records.require(id), runId, { signal, defaultErrorCode: 'EXEC_FAILED' });
    const { record, runRecord } = run.state;
    if (runRecord.isClosed || !runRecord.plan || record.workspace?.state !== 'ready') return undefined;
    if (call.attach && !hasAgentStarted(runRecord)) return undefined;
    const owner = call.attach ? run.reopen({ supervisorId: agentSupervisorIdOf(run.state) }) : run;
    return openCommand(owner, call, false).catch((error: unknown) => {
      if (signal.aborted) return undefined;
      throw error;
    });
  });
}

async function withTemporarySupervisor(
  run: Pick<RunContext, 'state' | 'machine' | 'workspace' | 'reopen'>,
  use: () => Promise<void>,
): Promise<void> {
  const { id, record } = run.state;
  const { state = 'removed' } = record.workspace ?? {};
  if (state === 'removed' || state === 'removing' || (await run.machine.kindOf(run.workspace)) !== 'folder') {
    throw new LaunchFailure('NO_WORKSPACE', `The launch ${id} has no workspace any more.`, {
      hint: `\`${commandLine('resume', id, '--keep always -- true')}\` recreates it.`,
    });
  }
  const cleanUp = async () => {
    // The run's own signal has aborted if the caller hung up, and the processes must still be stopped.
    const { supervisor, machine } = run.reopen({ signal: new AbortController().signal });
    await supervisor.stop();
    await machine.remove(supervisor.folder);
  };
  try {
    await use();
  } catch (error) {
    // An error in the clean-up must not hide why the command ended.
    await cleanUp().catch(() => undefined);
    throw error;
  }
  await cleanUp();
}

function requireTerminal(record: LaunchRecord): void {
  const { id } = record;
  const { request, end } = lastRun(record);
  if (request.agent.interactive && !end) return;
  const message = `The agent of ${id} ${end ? 'has ended' : 'was not started with --interactive'}.`;
  throw new LaunchFailure('NO_TERMINAL', message, {
    hint: `\`${commandLine('logs', id, '-f')}\` shows its output, and \`${commandLine('shell', id)}\` opens a terminal in its workspace.`,
  });
}

/** `isAlone`: the agentctl runs nothing else, so everything that the command starts ends with the command. */
async function openCommand(run: ProcessContext, call: CommandCall, isAlone: boolean): Promise<Duplex> {
  const { workspace, supervisor } = run;
  if (call.attach) return supervisor.openCommand({ attach: call.size ?? DEFAULT_SIZE });
  const env: Environment = { ...(await childEnvironment(run)), PWD: workspace, ...call.env };
  // A PATH that the call sets is used as it is, without the shims put in front.
  if (call.env?.PATH !== undefined) delete env.SLIPWAY_SHIMS;
  const argv = call.command ? withPathRepair(call.command, env) : await shellCommand(supervisor, env);
  await run.proxy?.update();
  return supervisor.openCommand({ argv, cwd: workspace, env, size: call.size, isAlone });
}

async function shellCommand(supervisor: SupervisorClient, { SHELL, SLIPWAY_AGENTCTL }: Environment): Promise<string[]> {
  const shell = SHELL && !/nologin$|false$/.test(SHELL) ? SHELL : '/bin/sh';
  // An interactive bash does not read BASH_ENV, and ~/.bashrc often sets PATH. Slipway's rcfile restores the shims.
  const needsRcfile = basename(shell) === 'bash' && SLIPWAY_AGENTCTL !== undefined;
  return needsRcfile ? [shell, '--rcfile', (await supervisor.installHelpers()).bashrc] : [shell];
}
