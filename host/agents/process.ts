import { join } from 'node:path';
import { isPrompted } from '../../contract/agent.ts';
import { isPullRequest } from '../../contract/request.ts';
import { quoted } from '../../contract/text.ts';
import { select } from '../env/filter.ts';
import { hasAgentStarted } from '../records/record.ts';
import { expectSuccess, startProcess } from '../context/start-process.ts';
import type { Run } from '../context/run-context.ts';
import { findAgent, notInstalled, type Agent } from './catalogue.ts';
import { invocationOf, type Circumstances } from './invocation.ts';
import { AGENT_WORDING, judge, NEW_CONVERSATION } from './outcome.ts';

/** Fails a run whose named agent is missing, before it has cost any time. One in the workspace may be setup's to install. */
export async function requireAgent({ host, machine, request }: Run): Promise<void> {
  const { name } = request.agent;
  const agent = findAgent(host.config, request.agent);
  const [program = ''] = agent.command;
  const path = request.env.PATH ?? agent.env?.PATH ?? (await machine.env()).PATH ?? '';
  const isInWorkspace = program.includes('/') ? !program.startsWith('/') : /(?:^|:)[^/:]/.test(path);
  if (name !== undefined && !isInWorkspace && !(await machine.findProgram(program, path)))
    throw notInstalled(name, agent);
}

export async function startAgentProcess(run: Run): Promise<void> {
  const { host, request, workspace } = run;
  const agent = findAgent(host.config, request.agent);
  const isUntrusted = isPullRequest(request) && !request.trusted;
  const unguarded = [agent.unguarded ?? [], request.agent.acp ? (agent.unguardedOverAcp ?? []) : []].flat();
  for (const path of isUntrusted ? unguarded : []) {
    if (await run.machine.kindOf(join(workspace, path)))
      run.warn(`The pull request has ${path}, which ${request.agent.name ?? ''} cannot be told to ignore.`);
  }
  const invocation = invocationOf(agent, request.agent, {
    workspace,
    isUntrusted,
    ...earlierConversation(run, agent),
    workerEnv: host.env,
  });
  const env = select(invocation.env, (name) => !(name in request.env));
  const state = await startProcess(run, { ...invocation, env, name: 'agent', timeout: request.timeouts.agent });
  if (state.kind === 'running' || state.kind === 'exited') return;
  const { name } = request.agent;
  if (name !== undefined && state.kind === 'unstartable' && state.code === 'ENOENT') throw notInstalled(name, agent);
  const subject = `The agent ${quoted(agent.command[0] ?? '')}`;
  expectSuccess(run, state, { ...AGENT_WORDING, subject, failed: 'AGENT_START_FAILED' });
}

export async function awaitAgentProcess(run: Run): Promise<void> {
  judge(run, await run.supervisor.awaitExit({ name: 'agent' }));
}

/** The latest conversation that this same agent had in the launch; or else what that was about. */
function earlierConversation(run: Run, { resume, format }: Agent): Pick<Circumstances, 'session' | 'earlierTasks'> {
  const asked = run.request.agent;
  const earlier = run.record.runs.filter((it) => it.end && isPrompted(it.request.agent) && hasAgentStarted(it));
  if (!isPrompted(asked) || asked.continue === false || earlier.length === 0) return { session: undefined };
  const last = earlier.findLast(
    ({ request: { agent } }) => String(agent.name ?? agent.command) === String(asked.name ?? asked.command),
  );
  const canResume = resume !== undefined || asked.acp === true || format === 'acp';
  // A remote machine that was made again has lost what the agent had saved.
  const since = run.record.runs.slice(last ? run.record.runs.indexOf(last) + 1 : 0);
  const isRemade = run.record.remote !== undefined && since.some(({ plan }) => plan?.checkout);
  const session = canResume && !isRemade ? last?.end?.result.agent?.session : undefined;
  if (session !== undefined) return { session };
  run.warn(NEW_CONVERSATION);
  const tasks = new Set(earlier.flatMap(({ request }) => request.agent.prompt ?? []));
  return { session, earlierTasks: [...tasks].filter((task) => task !== asked.prompt) };
}
