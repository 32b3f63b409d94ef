// Runs the workflow's worker, and turns the forge's events into starts and signals of that workflow.
import { join } from 'node:path';
import { Client, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/client';
import { NativeConnection, Worker } from '@temporalio/worker';
import { serveWebhooks } from '../webhook.ts';
import type { solveIssue } from './workflow.ts';

/** The fields that GitHub's and Gitea's events of issues, pull requests and reviews have between them. */
interface Event {
  action: string;
  sender: { login: string };
  repository: { id: number; clone_url: string };
  issue?: { number: number; title: string; body: string | null };
  pull_request?: { head: { ref: string; sha: string; repo: { id: number } | null } };
  review?: { id?: number; state?: string; type?: string; body?: string | null; content?: string };
}

const {
  TEMPORAL_ADDRESS = '127.0.0.1:7233',
  TRUSTED_USERS = '',
  SETUP: setup,
  CHECK: check = 'npm test',
} = process.env;
if (!TRUSTED_USERS) throw new Error('Set TRUSTED_USERS to the logins whose issues and reviews count.');
const taskQueue = 'issues';
const connection = await NativeConnection.connect({ address: TEMPORAL_ADDRESS });
const client = new Client({ connection });
const worker = await Worker.create({ connection, taskQueue, workflowsPath: join(import.meta.dirname, 'workflow.ts') });

async function onEvent({ action, sender, repository, issue, pull_request: pull, review }: Event) {
  // An issue and a review become an agent's prompt.
  const isTrusted = TRUSTED_USERS.split(/[\s,]+/).includes(sender.login);
  if (issue && action === 'opened' && isTrusted) {
    const workflowId = `issue-${repository.id}-${issue.number}`;
    await client.workflow.start<typeof solveIssue>('solveIssue', {
      ...{ taskQueue, workflowId, workflowIdReusePolicy: 'REJECT_DUPLICATE' },
      args: [
        { repo: repository.clone_url, number: issue.number, title: issue.title, body: issue.body ?? '', setup, check },
      ],
    });
    return `Started ${workflowId}.`;
  }

  // The branch of a launch with a plain id is slipway/ID. A fork's branch could have any name.
  const isOwnBranch = pull?.head.repo?.id === repository.id;
  const [, workflowId] = /^slipway\/(issue-\d+-\d+)-try-\d$/.exec(pull?.head.ref ?? '') ?? [];
  if (!isOwnBranch || !workflowId?.startsWith(`issue-${repository.id}-`)) return undefined;
  const text = review?.body ?? review?.content;
  const isApproval = (review?.state ?? review?.type)?.endsWith('approved');
  // Gitea's event has no id for the review.
  const key = String(review?.id ?? `${pull?.head.sha} ${text}`);
  if (action === 'closed') await client.workflow.getHandle(workflowId).signal('closed');
  else if (text && isTrusted && !isApproval && ['submitted', 'reviewed'].includes(action))
    await client.workflow.getHandle(workflowId).signal('reviewed', text, key);
  else return undefined;
  return `Told ${workflowId}.`;
}

await serveWebhooks<Event>((event) =>
  onEvent(event).catch((error: unknown) => {
    // The event was delivered twice, or after the workflow's end.
    if (error instanceof WorkflowExecutionAlreadyStartedError || error instanceof WorkflowNotFoundError)
      return undefined;
    throw error;
  }),
);
await worker.run();
process.exit();
