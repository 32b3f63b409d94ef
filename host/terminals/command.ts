import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { basename } from 'node:path';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CommandSpec, OpenCommandMessage } from '../../agentctl/protocol.ts';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { DEFAULT_SIZE } from '../../contract/frames.ts';
import type { CommandCall } from '../../contract/terminal.ts';
import type { Environment } from '../../system/home.ts';
import { send } from '../../system/messages.ts';
import { unlessAborted } from '../../system/promises.ts';
import { withPathRepair } from '../credentials/managed.ts';
import type { Host } from '../host.ts';
import { hasAgentStarted, lastRun, type LaunchRecord } from '../records/record.ts';
import { childEnvironment } from '../context/child-environment.ts';
import { stepsOf } from '../lifecycle/perform.ts';
import { placeOf } from '../machines/location.ts';
import { openRun, type Run } from '../context/run-context.ts';
import { stopProcesses } from '../processes/processes.ts';
import { reachAgentctl } from '../processes/connections.ts';

/** Joins a command's stream of frames to its caller, and settles when either has ended. */
export type Relay = (stream: Duplex) => Promise<void>;

const LOOK_AGAIN_MS = 50;

/** What the keys of a launch's commands start with, among the host's jobs. */
export function commandsOf(id: string): string {
  return `command ${id} `;
}

/** Runs a command in a launch's workspace: as part of its run while that lasts, and else on its own, with no lease. */
export function withCommand(host: Host, id: string, call: CommandCall, gone: AbortSignal, relay: Relay): Promise<void> {
  return host.jobs.join(commandsOf(id) + randomUUID(), async (ended) => {
    const signal = AbortSignal.any([ended, gone]);
    // Unpiped first, since a remote stream ends as it is destroyed, and the caller is still to be told why.
    const serve = (stream: Duplex) => unlessAborted(relay(stream), signal).finally(() => stream.unpipe().destroy());
    // A run that is checking out, or being closed, is waited for.
    for (;;) {
      const record = await host.records.require(id);
      const { id: runId, end } = lastRun(record);
      if (call.attach) requireTerminal(record);
      if (end) return withOwnAgentctl(host, record, signal, (run) => open(run, call, true).then(serve));
      const stream = await joinRun(host, id, runId, call);
      if (stream) return serve(stream);
      await sleep(LOOK_AGAIN_MS, undefined, { signal });
    }
  });
}

/** It counts as a step until the command has started, so that a closing run waits for that, and then stops it. */
function joinRun(host: Host, id: string, runId: string, call: CommandCall): Promise<Duplex | undefined> {
  return host.jobs.join(stepsOf(runId) + randomUUID(), async (signal) => {
    const run = openRun(host, await host.records.require(id), runId, { signal, failsAs: 'EXEC_FAILED' });
    if (run.own.isClosed || !run.own.plan || run.record.workspace?.state !== 'ready') return undefined;
    if (call.attach && !hasAgentStarted(run.own)) return undefined;
    return open(run, call, false).catch((error: unknown) => {
      if (signal.aborted) return undefined;
      throw error;
    });
  });
}

async function withOwnAgentctl(
  host: Host,
  record: LaunchRecord,
  signal: AbortSignal,
  use: (run: Run) => Promise<void>,
) {
  const occasion = `command-${randomUUID()}`;
  const run = openRun(host, record, lastRun(record).id, { signal, failsAs: 'EXEC_FAILED', occasion });
  const { state = 'removed' } = record.workspace ?? {};
  if (state === 'removed' || state === 'removing' || (await run.machine.kindOf(run.workspace)) !== 'folder') {
    throw new LaunchFailure('NO_WORKSPACE', `The launch ${record.id} has no workspace any more.`, {
      hint: `\`slipway resume ${record.id} --keep always -- true\` makes it again.`,
    });
  }
  const cleanUp = async () => {
    const place = placeOf(host, record);
    await stopProcesses(host, place, run.folder, new AbortController().signal);
    await place.machine.remove(run.folder);
  };
  try {
    await use(run);
  } catch (error) {
    // Trouble in cleaning up must not hide why the command ended.
    await cleanUp().catch(() => undefined);
    throw error;
  }
  await cleanUp();
}

function requireTerminal(record: LaunchRecord): void {
  const { id } = record;
  const { request, end } = lastRun(record);
  if (request.agent.interactive && !end) return;
  throw new LaunchFailure(
    'NO_TERMINAL',
    `The agent of ${id} ${end ? 'has ended' : 'was not started with --interactive'}.`,
    {
      hint: `\`slipway logs ${id} -f\` shows its output, and \`slipway shell ${id}\` opens a terminal in its workspace.`,
    },
  );
}

async function open(run: Run, call: CommandCall, isAlone: boolean): Promise<Duplex> {
  const opening: OpenCommandMessage = {
    open: call.attach ? { attach: call.size ?? DEFAULT_SIZE } : await specOf(run, call, isAlone),
  };
  const stream = await reachAgentctl(run.machine, run.folder);
  send(stream, opening);
  await once(stream, 'readable');
  return stream;
}

async function specOf(run: Run, call: CommandCall, isAlone: boolean): Promise<CommandSpec> {
  const { workspace, host } = run;
  const env: Environment = { ...(await childEnvironment(run)), PWD: workspace, ...call.env };
  // The call's own PATH wins, so it is not repaired.
  if (call.env?.PATH !== undefined) delete env.SLIPWAY_SHIMS;
  const argv = call.command ? withPathRepair(call.command, env) : await shellOf(run, env);
  const graceMs = milliseconds(host.config.timing.stopGrace);
  return { argv, cwd: workspace, env, size: call.size, graceMs, isAlone };
}

async function shellOf(run: Run, { SHELL, SLIPWAY_AGENTCTL }: Environment): Promise<string[]> {
  const shell = SHELL && !/nologin$|false$/.test(SHELL) ? SHELL : '/bin/sh';
  // An interactive bash reads no BASH_ENV, and ~/.bashrc often sets PATH.
  const isRepaired = basename(shell) === 'bash' && SLIPWAY_AGENTCTL !== undefined;
  return isRepaired ? [shell, '--rcfile', (await run.kit()).bashrc] : [shell];
}
