// A launch's source is the launch that its `from` or its `rerunOf` names.
import { invalidRequest, LaunchFailure, launchRunning } from '../../contract/failure.ts';
import { parseWholeRequest } from '../../contract/parse-request.ts';
import { repoIdentity } from '../../contract/repo.ts';
import { isPullRequest, isUntrusted, type LaunchInput, type LaunchRequest } from '../../contract/request.ts';
import { quoted } from '../../contract/text.ts';
import { lastRun, requestOf, type LaunchRecord } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';

export interface Source {
  record: LaunchRecord;
  /** The source's request: its first for a rerun, and its latest for `from`. */
  request: LaunchRequest;
  /** The commit to start from. Undefined if the source never had one. */
  head: string | undefined;
}

type Records = Pick<RecordStore, 'read'>;

/** Reads a request's source. Undefined if it names none. */
export async function findSource(
  records: Records,
  { from, rerunOf }: Partial<LaunchInput>,
): Promise<Source | undefined> {
  const id = rerunOf ?? from;
  if (id === undefined) return undefined;
  const record = await records.read(id);
  if (!record) {
    throw new LaunchFailure('LAUNCH_NOT_FOUND', `There is no launch named ${id} to start from.`, {
      field: rerunOf === undefined ? 'from' : 'rerunOf',
      hint: '`slipway list` shows the launches. One that was removed cannot be started from.',
    });
  }
  const { runs, checkout, start } = record;
  if (rerunOf === undefined) return { record, request: requestOf(record, lastRun(record)), head: checkout?.head };
  // A sync may have moved the launch's head since.
  const firstHead = runs.map(({ sync }) => sync?.done?.previousHead).find(Boolean) ?? checkout?.head;
  return { record, request: runs[0].request, head: start?.head ?? firstHead };
}

/** Completes a request with what it takes from its source, and checks that the two agree. */
export async function withSource(records: Records, input: LaunchInput): Promise<LaunchRequest> {
  const source = await findSource(records, input);
  if (!source) return input as LaunchRequest;
  if (input.rerunOf === undefined && !lastRun(source.record).end) throw launchRunning(source.record.id);
  const request = input.from === undefined ? (input as LaunchRequest) : inheritFrom(source, input);
  requireAgreement(source, request);
  return parseWholeRequest(request);
}

/** With the source's selection in its request, every rule for a pull request holds for the new launch too. */
function inheritFrom({ record, request, head }: Source, input: LaunchInput): LaunchRequest {
  const { repo, pr, forge, contribution, branch, tag, commit, dirty, executor, trusted } = request;
  const recordedBase = record.checkout?.base.branch;
  // A worktree of a checkout that is on no branch has no base that a request could name.
  const base = request.base ?? request.defaultBranch ?? (recordedBase === 'HEAD' ? undefined : recordedBase);
  const protect = [...new Set([...(request.protect ?? []), ...(input.protect ?? [])])];
  return {
    ...{ base, executor, trusted, pr, forge, branch, tag, dirty },
    // These two name a commit, which a sync may have replaced.
    commit: commit && (head ?? commit),
    contribution: contribution && { ...contribution, headSha: head ?? contribution.headSha },
    ...input,
    repo: input.repo !== undefined && repoIdentity(input.repo) !== repoIdentity(repo) ? input.repo : repo,
    protect: protect.length > 0 ? protect : undefined,
  };
}

/** A source's commit must never pass for that of another repository or selection, nor its work for trusted. */
export function requireAgreement({ record: { id }, request: theirs, head }: Source, ours: LaunchRequest): void {
  const describe = ({ repo, pr, contribution, branch, tag, dirty = false, from, commit }: LaunchRequest) => ({
    ...{ repo: repoIdentity(repo), pr, branch, tag, dirty },
    contribution: contribution && `${repoIdentity(contribution.sourceUrl)} ${contribution.headBranch}`,
    ...(ours.rerunOf !== undefined && { from, commit: from ?? commit }),
  });
  const expected = new Map(Object.entries(describe(theirs)));
  for (const [field, value] of Object.entries(describe(ours))) {
    if (value === expected.get(field)) continue;
    const found = expected.get(field) === undefined ? 'none' : quoted(String(expected.get(field)));
    throw invalidRequest(field, `differs from that of the launch ${id}, which has ${found}.`, 'Leave it out.');
  }
  const isUnpinned =
    ours.rerunOf !== undefined && (head ?? ours.expectSha ?? ours.commit ?? ours.contribution) === undefined;
  if (isUnpinned && ours.trusted && isPullRequest(ours)) {
    const problem = `is required: the launch ${id} never had a commit, and nobody has vouched for the pull request's tip.`;
    throw invalidRequest('expectSha', problem, 'Name that commit with --expect-sha.');
  }
  if (ours.from !== undefined && isUntrusted(theirs) && isPullRequest(ours) && ours.trusted) {
    const problem = `cannot be set: the launch ${id} ran an untrusted pull request's code, which may have shaped its work.`;
    throw invalidRequest('trusted', problem, 'Leave it out, or launch the pull request anew.');
  }
}
