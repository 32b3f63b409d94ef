// From an issue to a checked pull request. docs/guides/issue-to-pull-request.md explains it.
import { condition, defineSignal, setHandler, workflowInfo } from '@temporalio/workflow';
import { failureOf, pushLaunch, removeLaunch, resultOf, runLaunch, startResume, type Result } from 'slipway/workflows';

export interface Issue {
  repo: string;
  number: number;
  title: string;
  body: string;
  /** The scripts that install the dependencies and run the tests. */
  setup?: string;
  check: string;
}

export interface Outcome {
  /** Absent if no try passed and could be pushed. */
  pullRequest?: string;
  /** What became of each try, and of each review. */
  log: string[];
}

/** A review of the pull request. One that is delivered again has the same key. */
export const reviewed = defineSignal<[text: string, key: string]>('reviewed');
/** The pull request was merged or closed. */
export const closed = defineSignal('closed');

const APPROACHES = ['Make the smallest change that works.', 'Write a failing test first.', 'Look for the root cause.'];
const MAX_SILENCE = '30 days';

export async function solveIssue({ repo, number, title, body, setup, check }: Issue): Promise<Outcome> {
  const reviews: string[] = [];
  let isClosed = false;
  const keys = new Set<string>();
  setHandler(reviewed, (text, key) => {
    if (!keys.has(key)) reviews.push(text);
    keys.add(key);
  });
  setHandler(closed, () => void (isClosed = true));

  const tries = await Promise.all(
    APPROACHES.map((approach, index) =>
      runLaunch({
        id: `${workflowInfo().workflowId}-try-${index + 1}`,
        ...{ repo, setup, check: { script: check, attempts: 2 } },
        agent: { name: 'claude', prompt: `Solve this issue. ${approach}\n\n${title}\n\n${body}` },
      }),
    ),
  );
  const log = tries.map(({ id, state, failure }) => `${id}: ${failure?.code ?? state}`);
  const passed = tries.filter((it) => it.state === 'completed' && sizeOf(it) > 0).sort((a, b) => sizeOf(a) - sizeOf(b));
  let best: { id: string; url: string | undefined } | undefined;
  for (const { id } of passed) {
    try {
      const { pullRequest } = await pushLaunch(id, { agentOnly: true, openPr: true, title, body: `Closes #${number}` });
      best = { id, url: pullRequest?.url };
      break;
    } catch (error) {
      // A try in which only setup has changed files has nothing to push.
      if (failureOf(error)?.code !== 'PUSH_REFUSED') throw error;
      log.push(`${id}: PUSH_REFUSED`);
    }
  }
  // The tries stay, for someone to look at.
  if (!best) return { log };

  // A try that cannot be removed is no reason to ignore reviews.
  await Promise.allSettled(tries.filter(({ id }) => id !== best.id).map(({ id }) => removeLaunch(id, { force: true })));

  while (await condition(() => isClosed || reviews.length > 0, MAX_SILENCE)) {
    if (isClosed) break;
    log.push(await addressReview(best.id, reviews.splice(0).join('\n\n')));
  }
  await removeLaunch(best.id, { force: true });
  return { pullRequest: best.url, log };
}

/** `sync` first merges whatever others have pushed to the pull request. The resume keeps the launch's check. */
async function addressReview(id: string, text: string): Promise<string> {
  const prompt = `Address this review of your pull request:\n\n${text}`;
  const { state, failure } = await resultOf(await startResume(id, { sync: true, agent: { prompt } }));
  if (state !== 'completed') return `review: ${failure?.code ?? state}`;
  try {
    const { commit } = await pushLaunch(id, { agentOnly: true, message: 'Address the review' });
    return `review: ${commit === undefined ? 'unchanged' : 'pushed'}`;
  } catch (error) {
    const code = failureOf(error)?.code;
    if (code === undefined) throw error;
    return `review: ${code}`;
  }
}

function sizeOf({ snapshot }: Result): number {
  return snapshot?.fileCount ?? 0;
}
