import { join } from 'node:path';
import type { Config } from '../../contract/config.ts';
import { isUntrusted as isUntrustedRequest } from '../../contract/request.ts';
import { quoted } from '../../contract/text.ts';
import type { Home } from '../../system/home.ts';
import { childEnvironment } from '../context/child-environment.ts';
import { expectSuccess } from '../context/process-failure.ts';
import type { RunContext } from '../context/run-context.ts';
import { startProcess, type ProcessContext } from '../context/start-process.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { readServers } from '../mcp/servers.ts';
import { companionsFolderOf } from '../machines/location.ts';
import { leaseRights } from '../records/record.ts';
import { lastHeardTurnOf, turnOf } from '../records/turns.ts';
import { briefingFor, describeRecreation } from './briefing.ts';
import { findAgent, notInstalled, speaksAcp, type Agent } from './catalogue.ts';
import { openConversation, recordSessionFolder } from './conversation.ts';
import { agentEnvironment, invocationOf } from './invocation.ts';
import { listMcpServers } from './mcp-servers.ts';
import { modelAccessOf } from './model-access.ts';
import { AGENT_WORDING, expectAgentSuccess, NEW_CONVERSATION } from './outcome.ts';
import { withInstalledProgram } from './program.ts';
import { promptFileOf, savePrompt } from './prompt.ts';
import { withScreenAsText } from './screen.ts';
import { describeEarlierMessages, feedbackFor, saveFeedback, timeLeftFor } from './turn.ts';

export async function startAgentProcess(settings: WorkerSettings & { home: Home }, run: ProcessContext): Promise<void> {
  const { request } = run.state;
  const agent = findAgent(settings.config, request.agent);
  const isUntrusted = isUntrustedRequest(request);
  const [feedback, timeout] = [feedbackFor(run.state), timeLeftFor(run.state)];
  const turn = turnOf(run.state.runRecord);
  if (isUntrusted && turn === 1) await warnOfUnguardedFiles(run, agent);
  await recordSessionFolder(run, agent, agentEnvironment(agent, settings.env, isUntrusted));
  const { isLost, isRestored, ...conversation } = await openConversation(settings.home, run, agent);
  if (isLost && turn <= 2) run.report.warn(NEW_CONVERSATION);
  if (turn === 1 && conversation.session !== undefined)
    await run.state.update((_, runRecord) => (runRecord.resumedSession = conversation.session));
  // An agent that has its conversation needs only the feedback. Any other gets its task again.
  const isContinued = lastHeardTurnOf(run.state.runRecord) !== undefined && conversation.session !== undefined;
  const task = isContinued ? { ...request.agent, prompt: feedback } : request.agent;
  const promptFile = promptFileOf(run.workspace, run.state.runId);
  const hasLease =
    run.state.runRecord.credentials === 'managed' && leaseRights(run.state.record, request) !== undefined;
  const mcpServers = agent.mcpServer && !isUntrusted ? await listMcpServers(run.machine, run.workspace) : [];
  const proxied = modelAccessOf(settings, run.state.record);
  if (proxied) await createHomeFiles(run, proxied.homeFiles);
  const options = {
    workspace: run.workspace,
    isUntrusted,
    hasLease,
    mcpServers,
    ...conversation,
    briefing: isContinued
      ? []
      : [
          ...(isRestored ? [describeRecreation(run)] : []),
          ...briefingFor(run),
          ...describeEarlierMessages(run.state),
          ...(feedback === undefined ? [] : [feedback]),
        ],
    readFolder: request.companions && companionsFolderOf(run.location),
    workerEnv: settings.env,
    requestEnv: request.env,
    proxied,
    servers: readServers(settings, request),
    promptFile,
  };
  const { savedPrompt, ...invocation } = invocationOf(agent, task, options);
  if (savedPrompt !== undefined) await savePrompt(run.machine, promptFile, savedPrompt);
  const env = { ...invocation.env, ...(await saveFeedback(run)) };
  const argv = await withInstalledProgram(run, agent, invocation.argv);

  const status = await startProcess(run, {
    ...invocation,
    argv,
    env,
    name: 'agent',
    timeout,
    idleTimeout: request.timeouts.idle,
  });
  if (status.kind === 'running' || status.kind === 'exited') return;
  const { name } = request.agent;
  if (name !== undefined && status.kind === 'unstartable' && status.code === 'ENOENT') throw notInstalled(name, agent);
  const subject = `The agent ${quoted(agent.command[0] ?? '')}`;
  expectSuccess(run, status, { ...AGENT_WORDING, subject, failed: 'AGENT_START_FAILED' });
}

/** Waits until the agent exits, or has used up its budget. In that case, closing the run ends it. */
export async function awaitAgentProcess(
  { config, secrets }: { config: Config; secrets: () => string[] },
  run: Pick<RunContext, 'state' | 'location' | 'supervisor' | 'proxy' | 'signal'>,
): Promise<void> {
  const { proxy } = run;
  const exit = run.supervisor.awaitExit({ name: 'agent' });
  if (proxy) {
    const ended = new AbortController();
    const canSpend = run.state.request.agent.name !== undefined;
    await Promise.race([exit, ...(canSpend ? [proxy.awaitBudget(ended.signal)] : [])]).finally(() => {
      ended.abort();
    });
    await proxy.endModelCalls();
    // Agents react to a refused call in different ways, so the count decides.
    if (canSpend) proxy.requireBudgetLeft();
  }
  expectAgentSuccess(config, run, await withScreenAsText(await exit, secrets()));
}

async function createHomeFiles(run: ProcessContext, files: Record<string, string>): Promise<void> {
  for (const [name, text] of Object.entries(files)) {
    const path = join((await childEnvironment(run)).HOME ?? '/', name);
    if (!(await run.machine.kindOf(path))) await run.machine.write(path, text);
  }
}

/** Warns of each settings file in a pull request that the agent loads, and that none of its options turns off. */
async function warnOfUnguardedFiles(run: Pick<RunContext, 'state' | 'report' | 'machine' | 'workspace'>, agent: Agent) {
  const { name = '' } = run.state.request.agent;
  const acp = speaksAcp(agent, run.state.request.agent);
  for (const path of [...(agent.unguarded ?? []), ...(acp ? (agent.unguardedOverAcp ?? []) : [])]) {
    if (await run.machine.kindOf(join(run.workspace, path)))
      run.report.warn(`The pull request has ${path}, which ${name} cannot be told to ignore.`);
  }
}
