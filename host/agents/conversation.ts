// Which conversation a turn continues, and how a conversation outlives its machine.
import { join } from 'node:path';
import { isPrompted } from '../../contract/agent.ts';
import type { Config } from '../../contract/config.ts';
import { messageOf } from '../../contract/failure.ts';
import type { Environment, Home } from '../../system/home.ts';
import { childEnvironment, type EnvironmentContext } from '../context/child-environment.ts';
import type { RunContext } from '../context/run-context.ts';
import { hasAgentStarted, resultOf } from '../records/record.ts';
import { lastHeardTurnOf, previousTurnOf } from '../records/turns.ts';
import { catalogueOf, speaksAcp, type Agent } from './catalogue.ts';
import type { InvocationOptions } from './invocation.ts';
import { restoreSessionFiles, saveSessionFiles, sessionFolderOf } from './session-files.ts';

type Conversation = Pick<InvocationOptions, 'session' | 'earlierTasks'> & { isLost: boolean; isRestored?: boolean };

/** A session's id comes from the launch's machine, and names a folder on the host. */
const SESSION_ID = /^\w[\w.:-]{0,199}$/;

/** Records where the agent will keep its sessions. `agentEnv` is what it gets beside the launch's environment. */
export async function recordSessionFolder(run: EnvironmentContext, { sessionFiles }: Agent, agentEnv: Environment) {
  if (!sessionFiles || run.state.runRecord.sessionFolder !== undefined) return;
  const folder = sessionFolderOf(sessionFiles, { ...agentEnv, ...(await childEnvironment(run)) });
  await run.state.update((_, runRecord) => (runRecord.sessionFolder = folder));
}

/**
 * Finds the previous turn's session, or the latest of the same agent in this launch, and puts that session's files back
 * if the machine lacks them. If the session cannot be resumed, returns the prompts of the earlier runs instead.
 */
export async function openConversation(
  home: Home,
  { state, machine }: Pick<RunContext, 'state' | 'machine'>,
  agent: Agent,
): Promise<Conversation> {
  const { id, request, record, runRecord } = state;
  const requested = request.agent;
  const canResume = agent.resume !== undefined || speaksAcp(agent, requested);
  if (lastHeardTurnOf(runRecord)) {
    const session = canResume ? previousTurnOf(runRecord)?.agent?.session : undefined;
    return { session, isLost: isPrompted(requested) && session === undefined };
  }
  const earlier = record.runs.filter((run) => run.end && isPrompted(run.request.agent) && hasAgentStarted(run));
  if (!isPrompted(requested) || requested.continue === false || earlier.length === 0)
    return { session: undefined, isLost: false };
  const last = earlier.findLast(
    ({ request: { agent: used } }) => String(used.name ?? used.command) === String(requested.name ?? requested.command),
  );
  const session = canResume
    ? (last?.end?.result.agent?.session ?? last?.savedSession ?? last?.resumedSession)
    : undefined;
  if (last && session !== undefined) {
    const isRecreated = record.runs.slice(record.runs.indexOf(last) + 1).some(({ plan }) => plan?.checkout);
    const { sessionFolder: folder } = runRecord;
    const copy = join(home.conversations(id), session);
    // A container that restarts loses those files too, and keeps the workspace.
    const hasCopy =
      folder !== undefined && SESSION_ID.test(session) && (await restoreSessionFiles({ machine, folder, copy }));
    // The agent's own files outlive a workspace on the same host.
    const isSameHost = !record.remote && last.end?.result.hostId === resultOf(record, runRecord).hostId;
    if (!isRecreated || hasCopy || isSameHost) return { session, isLost: false, isRestored: isRecreated && hasCopy };
  }
  const tasks = new Set(earlier.flatMap((run) => run.request.agent.prompt ?? []));
  return { session: undefined, earlierTasks: [...tasks].filter((task) => task !== requested.prompt), isLost: true };
}

/** Copies the files of the agent's session to the host. A failure is only a warning. */
export async function saveConversation(
  { config, home }: { config: Config; home: Home },
  { state, machine, report, signal }: Pick<RunContext, 'state' | 'machine' | 'report' | 'signal'>,
  session: string | undefined,
  secrets: string[],
): Promise<void> {
  const { sessionFolder: folder, savedSession } = state.runRecord;
  const { patterns } = catalogueOf(config).get(state.request.agent.name ?? '')?.sessionFiles ?? {};
  if (folder === undefined || !patterns || session === undefined || !SESSION_ID.test(session)) return;
  try {
    const copy = join(home.conversations(state.id), session);
    if ((await saveSessionFiles({ machine, folder, copy }, { patterns, session }, secrets)) && savedSession !== session)
      await state.update((_, runRecord) => (runRecord.savedSession = session));
  } catch (error) {
    signal.throwIfAborted();
    report.warn(`The agent's conversation could not be saved: ${messageOf(error)}`);
  }
}
