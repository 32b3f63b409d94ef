// The request that a run is recorded with: what the caller gave, completed from the launch, its source and the worker.
import { isPrompted } from '../../contract/agent.ts';
import { commandLine } from '../../contract/command-line.ts';
import type { Config } from '../../contract/config.ts';
import { invalidRequest, LaunchFailure } from '../../contract/failure.ts';
import type { parseResumeChanges } from '../../contract/parse-request.ts';
import { repoIdentity } from '../../contract/repo.ts';
import { isPullRequest, type LaunchInput, type LaunchRequest, type RequestChanges } from '../../contract/request.ts';
import { resumedRequest } from '../../contract/resume.ts';
import { findAgent } from '../agents/catalogue.ts';
import { requireValidSchemas } from '../checks/json-schema.ts';
import { requireCompanions } from '../companions/select.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { findServers } from '../mcp/servers.ts';
import { profileOf } from '../proxy/policy.ts';
import { lastRun, type LaunchRecord, type RunRecord } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';
import { findSource, withSource } from '../start/source.ts';
import { executorNames } from '../workspaces/machine.ts';
import { requireContainment, withDefaultExecutor } from './containment.ts';
import { unknownExecutor } from './run-input.ts';

type Dependencies = WorkerSettings & { records: Pick<RecordStore, 'read'> };
type RunRequest = Pick<RunRecord, 'request' | 'sync' | 'isCheckDropped'>;

export async function requestOfLaunch(dependencies: Dependencies, input: LaunchInput): Promise<RunRequest> {
  const { config, records } = dependencies;
  const given = withDefaultExecutor(config, await withSource(records, input));
  const request =
    given.repoConfig === undefined && isListed(config, given.repo) ? { ...given, repoConfig: true } : given;
  const source = await findSource(records, input);
  // A launch goes to its source's host, whichever executors that has.
  const { executor = 'local' } = request;
  if (source && !executorNames(config).includes(executor)) throw unknownExecutor(executor, executorNames(config));
  requireContainment(dependencies, request);
  findServers(config, request);
  await requireValidSchemas(request);
  await requireCompanions(records, request, request.rerunOf === undefined ? {} : source?.record.companions);
  return { request };
}

function isListed({ repoConfig }: Config, repo: string): boolean {
  const identity = repoIdentity(repo);
  return repoConfig
    .map(repoIdentity)
    .some((entry) =>
      entry.endsWith('/*') ? identity.startsWith(entry.slice(0, -1)) && !identity.includes('/../') : entry === identity,
    );
}

export async function requestOfResume(
  dependencies: Dependencies,
  record: LaunchRecord,
  { sync: target, without = [], ...changes }: ReturnType<typeof parseResumeChanges>,
): Promise<RunRequest> {
  const { config, records } = dependencies;
  const { checkout } = record;
  const recorded = requestToResume(record, changes);
  if (recorded.executor === 'worktree' && record.ownerNumber !== undefined) throw cannotResumeWorktree(record.id);
  for (const field of without) recorded[field] = undefined;
  // With a sync of the base, `expectSha` names the base's commit.
  const ownChanges = target === 'base' && checkout ? { ...changes, expectSha: undefined } : changes;
  const request = resumedRequest(recorded, ownChanges, checkout, { syncsSelection: target === 'selection' });
  findAgent(config, request.agent);
  findServers(config, request);
  requireContainment(dependencies, request, profileOf(config, record));
  await requireCompanions(records, request, record.companions);
  await requireValidSchemas(request);
  if (checkout && request.repoConfig && !record.repoConfig && target === undefined) {
    throw new LaunchFailure('SELECTION_CHANGED', 'The launch was checked out without reading .slipway.yaml.', {
      field: 'repoConfig',
      hint: 'Add --sync, which fetches the base and reads the file, or start a new launch.',
    });
  }
  // Without a checkout there is no work to merge, and the run fetches the selection anyway.
  const sync = target && (checkout ?? record.start) ? syncOf(request, changes, target) : undefined;
  const isCheckDropped =
    changes.check?.script === undefined && (without.includes('check') || lastRun(record).isCheckDropped === true);
  return { request, sync, ...(isCheckDropped && { isCheckDropped }) };
}

export function cannotResumeWorktree(id: string): LaunchFailure {
  return invalidRequest(
    'executor',
    `is worktree, and the host with the checkout of ${id} is gone, so the launch cannot be resumed.`,
    `\`${commandLine('push', id)}\` and \`${commandLine('diff', id)}\` still work.`,
  );
}

function syncOf(request: LaunchRequest, changes: RequestChanges, target: 'selection' | 'base'): RunRecord['sync'] {
  if (request.dirty)
    throw invalidRequest(
      'sync',
      'has nothing to fetch for a launch that started from uncommitted work.',
      'Leave it out.',
    );
  if (target === 'base') return { target, expectSha: changes.expectSha };
  const expectSha = changes.expectSha ?? changes.contribution?.headSha;
  if (expectSha === undefined && isPullRequest(request) && request.trusted) {
    throw invalidRequest(
      'expectSha',
      'is required to sync a trusted pull request, because nobody has vouched for its new commits.',
      'Review them, and name the new tip with --expect-sha.',
    );
  }
  return { target, expectSha };
}

/**
 * The request that a resume starts from. A new prompt goes to the last agent that had a prompt, even if a later run was
 * a plain command.
 */
function requestToResume(record: LaunchRecord, changes: RequestChanges): LaunchRequest {
  const { request } = lastRun(record);
  const prompted = record.runs.findLast((run) => isPrompted(run.request.agent));
  const { prompt, interactive } = changes.agent ?? {};
  const agent = { ...(prompt === undefined ? request : (prompted?.request ?? request)).agent };
  // In an interactive run, the person types the next prompt.
  if (interactive) delete agent.prompt;
  // `continue` applies only to the run that it was given for.
  delete agent.continue;
  return { ...request, agent };
}
