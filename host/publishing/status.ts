import { messageOf } from '../../contract/failure.ts';
import type { ResultUpdate } from '../../contract/result.ts';
import { shorten } from '../../contract/text.ts';
import { launchName } from '../../system/launch-name.ts';
import { reportWait, waitingFor } from '../../system/waits.ts';
import type { RunContext } from '../context/run-context.ts';
import { expectedSha } from '../context/selection.ts';
import type { CommitStatus } from '../forges/forge.ts';
import { FORGE_KIND_HINT, openForge, type ForgeDependencies } from '../forges/open.ts';
import type { SharedStorage } from '../storage/shared-storage.ts';

export type StatusDependencies = ForgeDependencies & { storage: Pick<SharedStorage, 'requireOwner'> | undefined };
type StatusContext = Pick<RunContext, 'state' | 'report' | 'signal' | 'onWait' | 'reopen'>;

/** GitHub's limit. */
const MAX_DESCRIPTION = 140;
const WHOLE_COMMIT_ID = /^(?:[\da-f]{40}|[\da-f]{64})$/;

/** Sets the request's commit status to say that the launch is under way. A failure is only a warning. */
export function reportPendingStatus(dependencies: StatusDependencies, run: StatusContext): Promise<void> {
  return orWarn(run, setStatus(dependencies, run, { state: 'pending', text: 'is running' }));
}

/** Sets it for a run that has failed or was stopped. A failure is only a warning, so that it hides no other. */
export function reportOutcomeStatus(
  dependencies: StatusDependencies,
  run: StatusContext,
  { failure, supersededBy }: ResultUpdate,
): Promise<void> {
  if (failure)
    return orWarn(run, setStatus(dependencies, run, { state: 'failure', text: `failed with ${failure.code}` }));
  const text = supersededBy === undefined ? 'was stopped' : `was superseded by ${supersededBy}`;
  return orWarn(run, setStatus(dependencies, run, { state: 'stopped', text, keepsOthers: supersededBy !== undefined }));
}

/** Sets it for a run whose work is published. A pull request shows the statuses of the commit that was `pushed`. */
export async function setSuccessStatus(
  dependencies: StatusDependencies,
  run: StatusContext,
  pushed: string | undefined,
) {
  const change = { state: 'success', text: 'completed' } as const;
  await setStatus(dependencies, run, change);
  if (pushed === undefined) return;
  const setting = setStatus(dependencies, run, { ...change, commit: pushed });
  // The base repository learns of a fork's new commit only after a while.
  await (run.state.request.contribution ? orWarn(run, setting) : setting);
}

interface StatusChange {
  state: CommitStatus['state'];
  /** What follows the launch's id in the description. */
  text: string;
  /** Whether to leave a status that another launch has set since. Default: false. */
  keepsOthers?: boolean;
  /** Default: the verified head. */
  commit?: string;
}

/** Does nothing unless the request has `publish.status`, or if the status is set already. */
async function setStatus(
  dependencies: StatusDependencies,
  context: StatusContext,
  change: StatusChange,
): Promise<void> {
  const { id, request, record } = context.state;
  const name = request.publish?.status;
  // A launch that failed before its checkout may still know which commit it was for.
  const commit = change.commit ?? record.checkout?.head ?? WHOLE_COMMIT_ID.exec(expectedSha(request))?.[0];
  // The head of a `dirty` launch is a commit that the forge does not have.
  if (name === undefined || commit === undefined || (request.dirty && change.commit === undefined)) return;
  await dependencies.storage?.requireOwner(record);
  const forge = await openForge(dependencies, context.reopen({ isOnHost: true }));
  if (!forge)
    throw new Error(`The status ${name} was not set: origin is not a repository on a forge. ${FORGE_KIND_HINT}`);
  const description = shorten(`${launchName(id)} ${change.text}`, MAX_DESCRIPTION);
  const update = async () => {
    const latest = (await forge.findStatus(commit, name))?.description;
    if (
      latest === description ||
      (change.keepsOthers && latest !== undefined && !latest.startsWith(`${launchName(id)} `))
    )
      return;
    await forge.setStatus(commit, { name, state: change.state, description, pr: request.pr });
  };
  await reportWait(update(), waitingFor(`the API of ${forge.host}`, context)).catch((error: unknown) => {
    throw new Error(`The status ${name} was not set: ${forge.explain(error)}`, { cause: error });
  });
}

function orWarn({ report, signal }: StatusContext, work: Promise<void>): Promise<void> {
  return work.catch((error: unknown) => {
    signal.throwIfAborted();
    report.warn(messageOf(error));
  });
}
