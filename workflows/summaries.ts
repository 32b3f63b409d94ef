import type { Result } from '../contract/result.ts';
import { countTurns, type StepName } from '../contract/steps.ts';
import { launchSummary, selectionSummary } from '../contract/summary.ts';
import { markdownCode } from '../contract/text.ts';

/** An activity's one-line summary in the Temporal UI. `branch` is the branch that the request named. */
export function stepSummary(name: StepName, result: Result, branch: string | undefined): string {
  const { repo, host, failure } = result;
  const selection = selectionSummary({ ...result, branch }, 40) ?? 'the base';
  const turns = countTurns(result.steps);
  const summaries: Record<StepName, () => string> = {
    pickHost: () => (result.waiting ? 'Wait for a host with free capacity' : 'Check the request, and pick a host'),
    provision: () => `Give it a workspace on ${host === undefined ? 'its host' : markdownCode(host, 40)}`,
    clone: () => `Clone ${launchSummary({ repo })}`,
    fetchRef: () => `Fetch ${selection}, and check it out`,
    verifyHead: () =>
      result.head === undefined
        ? 'Verify that HEAD is what was fetched'
        : `Verify that HEAD is still ${result.head.slice(0, 12)}`,
    syncWork: () => 'Fetch again, and merge the work with the new commits',
    preparePublish: () => 'Check where the work will be published',
    fetchCompanions: () => 'Check out the companion repositories',
    runSetup: () => 'Run the setup script',
    startAgent: () =>
      turns === 0
        ? `Start the agent on ${result.head?.slice(0, 12) ?? ''}`
        : result.steps.at(-1)?.passed === false
          ? `Send the agent back for turn ${turns + 1}`
          : `Give the agent a message, as turn ${turns + 1}`,
    awaitAgent: () => (turns > 1 ? `Wait for turn ${turns} to end` : 'Wait for the agent to end'),
    runCheck: () => `Check the work of turn ${turns}`,
    snapshot: () => "Record the agent's work",
    publish: () => 'Publish the work',
    failLaunch: () => (failure ? `Clean up after ${failure.code}` : 'Stop the launch, and clean up'),
  };
  return summaries[name]();
}

/** The workflow's "current details" in the Temporal UI, as Markdown. */
export function launchDetails(result: Result, branch: string | undefined): string {
  const { repo, state, head, base, host, workspace, failure, warnings, check, published, question } = result;
  const line = (label: string, value: string | undefined) => (value ? [`- ${label}: ${markdownCode(value, 600)}`] : []);
  return [
    `**${failure?.code ?? state}** ${repo === undefined ? '' : launchSummary({ ...result, branch })}\n`,
    ...line('Waiting', result.waiting),
    ...line('Question', question && `${question.id}: ${question.tool} ${question.input}`),
    ...line('Superseded by', result.supersededBy),
    ...line('Failure', failure?.message),
    ...line('Hint', failure?.hint),
    ...line('Commit', head),
    ...line('Branch', result.branch),
    ...line('Base', base?.ref),
    ...line('Check', check && `${check.passed ? 'passed' : 'failed'} at attempt ${check.attempts}`),
    ...line('Pushed to', published?.branch),
    ...line('Pull request', published?.pullRequest?.url),
    ...line('Review', published?.review?.url),
    ...line('Host', host),
    ...line('Workspace', workspace),
    ...warnings.slice(0, 5).flatMap((warning) => line('Warning', warning)),
  ].join('\n');
}
