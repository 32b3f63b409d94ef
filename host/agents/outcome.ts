import type { AgentReport, Exit } from '../../agentctl/protocol.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { isPullRequest } from '../../contract/request.ts';
import { agentResultSchema } from '../../contract/result.ts';
import { firstFew, printable } from '../../contract/text.ts';
import { expectSuccess } from '../context/start-process.ts';
import type { Run } from '../context/run-context.ts';
import { catalogueOf } from './catalogue.ts';

export const AGENT_WORDING = {
  subject: 'The agent',
  failed: 'AGENT_FAILED',
  timedOut: 'AGENT_TIMEOUT',
  timeoutField: 'agent',
} as const;

export const NEW_CONVERSATION = 'The agent starts a new conversation: it has the files, but not what it said before.';

const status = (code: number) => String.raw`(?:status|code|error|http)\W{0,4}${code}\b`;
const REFUSED = new RegExp(
  `${status(401)}|unauthori[sz]ed|not logged in|authentication.(?:failed|required|error)|no authentication|(?:invalid|incorrect|missing).api.key|missing environment variable|api.key.(?:not.valid|is.missing)|(?:set an|invalid) auth method`,
  'i',
);
const LIMITED = new RegExp(
  `${status(429)}|too many requests|rate.?limit|usage limit|resource.exhausted|quota.exceeded|exceeded your.*quota`,
  'i',
);

/** Throws unless the agent has done its turn, by its exit and by its own report. */
export function judge(run: Run, exit: Exit): void {
  const report = exit.kind === 'exited' && !exit.timedOut && exit.signal === undefined ? exit.report : undefined;
  if (exit.kind === 'exited' && report && (report.error || !report.isFinished || exit.exitCode !== 0)) {
    const failure = reportedFailure(run, report, exit.output);
    if (failure) throw failure;
    if (exit.exitCode === 0) {
      throw new LaunchFailure(
        'AGENT_FAILED',
        'The agent exited, but its stream was cut off before the end of its turn.',
        {
          hint: `\`slipway logs ${run.id} --raw\` shows what it printed.`,
          output: exit.output,
        },
      );
    }
  }
  expectSuccess(run, exit, AGENT_WORDING);
}

function reportedFailure(run: Run, { error, complaint }: AgentReport, output: string): LaunchFailure | undefined {
  // A tool's output and the model's words can mention anything, so only the agent's own complaints count.
  const said =
    error?.message ?? complaint.split('\n').findLast((line) => REFUSED.test(line) || LIMITED.test(line)) ?? '';
  const evidence = `status ${error?.status ?? 0} ${said}`;
  // It has not got over a refusal, as it may have got over an earlier limit.
  const kind = LIMITED.test(evidence) ? 'limited' : REFUSED.test(`${evidence}\n${complaint}`) && 'refused';
  const resume = `\`slipway resume ${run.id}\``;
  if (kind === 'refused') {
    const message = `The agent has no key or login that is accepted: ${said}`;
    return new LaunchFailure('AGENT_AUTH_FAILED', message, { hint: howToLogIn(run), output });
  }
  if (kind === 'limited') {
    const hint = `Its work so far is in the snapshot. ${resume} goes on, once the limit allows.`;
    return new LaunchFailure('AGENT_RATE_LIMITED', `The agent ran into a rate limit: ${said}`, { hint, output });
  }
  const anew =
    run.record.runs.length > 1
      ? ` If it has lost its conversation, ${resume} with --no-continue starts a new one.`
      : '';
  const hint = `\`slipway logs ${run.id}\` shows what it did.${anew}`;
  return error && new LaunchFailure('AGENT_FAILED', `The agent reported an error: ${said}`, { hint, output });
}

function howToLogIn({ host, request }: Run): string {
  const { keys = [], login } = catalogueOf(host.config).get(request.agent.name ?? '') ?? {};
  const set =
    keys.length > 0 ? `Set ${keys.join(' or ')} for the worker` : 'Name its variable under `keys` in the configuration';
  if (isPullRequest(request)) return `${set}. A pull request has a HOME of its own, so no login reaches it.`;
  return login === undefined ? `${set}.` : `${set}, or log in with \`${login}\` as the user that runs the launch.`;
}

/** Adds how the agent ended, and what it reported, to the result. */
export function noteAgentExit(run: Run, exit: Exit | undefined): void {
  if (exit?.kind !== 'exited') return;
  const { exitCode, signal, report } = exit;
  const agent = agentResultSchema.parse({ name: run.request.agent.name, exitCode, signal, ...report });
  run.found({ agent });
  if (report?.isAnew) run.warn(NEW_CONVERSATION);
  const unconfined = /sandbox disabled.*/i.exec(report?.complaint ?? '')?.[0];
  if (unconfined) run.warn(printable(unconfined));
  const denied = agent.denied?.map(({ tool, input }) => `${tool} ${input}`.trim());
  if (denied) run.warn(`The agent was denied: ${firstFew(denied, 3)}.`);
}
