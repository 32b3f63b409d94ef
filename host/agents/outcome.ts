import type { AgentReport, Exit } from '../../agentctl/protocol.ts';
import { commandLine } from '../../contract/command-line.ts';
import type { Config } from '../../contract/config.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { isPullRequest, type FullRequest } from '../../contract/request.ts';
import { expectSuccess, type FailureWording } from '../context/process-failure.ts';
import type { RunContext } from '../context/run-context.ts';
import type { RunState } from '../records/run-state.ts';
import { catalogueOf } from './catalogue.ts';

export const AGENT_WORDING: FailureWording = {
  subject: 'The agent',
  failed: 'AGENT_FAILED',
  timedOut: 'AGENT_TIMEOUT',
  timeoutField: 'agent',
};

export const NEW_CONVERSATION = 'The agent starts a new conversation: it has the files, but not what it said before.';

const httpStatus = (code: number) => String.raw`(?:status|code|error|http)\W{0,4}${code}\b`;
const AUTH_ERROR = new RegExp(
  `${httpStatus(401)}|unauthori[sz]ed|not logged in|authentication.(?:failed|required|error)|no authentication|(?:invalid|incorrect|missing).api.key|missing environment variable|api.key.(?:not.valid|is.missing)|(?:set an|invalid) auth method`,
  'i',
);
const RATE_LIMIT = new RegExp(
  `${httpStatus(429)}|too many requests|rate.?limit|usage limit|resource.exhausted|quota.exceeded|exceeded your.*quota`,
  'i',
);

/** Throws unless both the agent's exit status and its own report say that it finished its turn. */
export function expectAgentSuccess(config: Config, run: Pick<RunContext, 'state' | 'location'>, exit: Exit): void {
  if (exit.kind === 'exited' && !exit.timedOut && exit.endedFor === 'interruption') return;
  if (exit.kind === 'exited' && exit.endedFor === 'idleness') {
    const { id, request } = run.state;
    throw new LaunchFailure(
      'AGENT_IDLE',
      `The agent printed nothing for ${request.timeouts.idle ?? ''}, and was ended.`,
      {
        hint: `Its work so far is in the snapshot. \`${commandLine('resume', id)}\` continues, and --idle-timeout (timeouts.idle) allows a longer silence.`,
        output: exit.output,
      },
    );
  }
  const report = exit.kind === 'exited' && !exit.timedOut && exit.signal === undefined ? exit.report : undefined;
  if (exit.kind === 'exited' && report && (report.error || !report.isFinished || exit.exitCode !== 0)) {
    const failure = reportedFailure(config, run.state, report, exit.output);
    if (failure) throw failure;
    if (exit.exitCode === 0) {
      const message = 'The agent exited, but its stream was cut off before the end of its turn.';
      const hint = `\`${commandLine('logs', run.state.id, '--raw')}\` shows what it printed.`;
      throw new LaunchFailure('AGENT_FAILED', message, { hint, output: exit.output });
    }
  }
  expectSuccess(run, exit, AGENT_WORDING);
}

function reportedFailure(config: Config, { id, request, record }: RunState, report: AgentReport, output: string) {
  const { error, complaint: stderr } = report;
  // Tool output and the model's text can mention anything, so only the agent's own error and standard error count.
  const reason =
    error?.message ?? stderr.split('\n').findLast((line) => AUTH_ERROR.test(line) || RATE_LIMIT.test(line)) ?? '';
  const lastError = `status ${error?.status ?? 0} ${reason}`;
  const resume = `\`${commandLine('resume', id)}\``;
  // An agent can recover from a rate limit, so only the last error counts for that. An earlier login error still
  // counts.
  if (RATE_LIMIT.test(lastError)) {
    const hint = `Its work so far is in the snapshot. ${resume} continues, once the limit allows.`;
    return new LaunchFailure('AGENT_RATE_LIMITED', `The agent ran into a rate limit: ${reason}`, { hint, output });
  }
  if (AUTH_ERROR.test(`${lastError}\n${stderr}`)) {
    const message = `The agent has no key or login that is accepted: ${reason}`;
    return new LaunchFailure('AGENT_AUTH_FAILED', message, {
      hint: loginHint(config, request, record.proxyPort !== undefined),
      output,
    });
  }
  const restartHint =
    record.runs.length > 1 ? ` If it has lost its conversation, ${resume} with --no-continue starts a new one.` : '';
  const hint = `\`${commandLine('logs', id)}\` shows what it did.${restartHint}`;
  return error && new LaunchFailure('AGENT_FAILED', `The agent reported an error: ${reason}`, { hint, output });
}

function loginHint(config: Config, request: FullRequest, isProxied: boolean): string {
  const { keys = [], login } = catalogueOf(config).get(request.agent.name ?? '') ?? {};
  const setKey =
    keys.length > 0 ? `Set ${keys.join(' or ')} for the worker` : 'Name its variable under `keys` in the configuration';
  if (isProxied) return `${setKey}. Behind the launch proxy, the agent cannot use a saved login.`;
  if (isPullRequest(request))
    return `${setKey}. A pull request runs with a separate HOME, so the agent cannot use a saved login.`;
  return login === undefined
    ? `${setKey}.`
    : `${setKey}, or log in with \`${login}\` as the user that runs the launch.`;
}
