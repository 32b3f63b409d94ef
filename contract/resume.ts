import { overlayAgent } from './agent.ts';
import { LaunchFailure } from './failure.ts';
import { isMapping } from './parse.ts';
import { parseWholeRequest } from './parse-request.ts';
import { branchOfBase } from './refs.ts';
import { repoIdentity } from './repo.ts';
import { withDefaults, type LaunchRequest, type RequestChanges } from './request.ts';
import type { Base } from './result.ts';
import { sparseFolders } from './sparse.ts';
import { quoted } from './text.ts';

/** Merges `overrides` into `base`. Fields that are mappings are merged field by field, and the others are replaced. */
export function mergeRequests(
  base: Record<string, unknown>,
  overrides: Record<string, unknown>,
): Record<string, unknown> {
  const merged = { ...base, ...overrides };
  if ('agent' in merged) merged.agent = overlayAgent(base.agent, overrides.agent);
  for (const field of [
    'env',
    'labels',
    'timeouts',
    'warm',
    'network',
    'budget',
    'companions',
    'check',
    'outputSchemas',
    'publish',
  ]) {
    if (isMapping(base[field]) && isMapping(overrides[field])) merged[field] = { ...base[field], ...overrides[field] };
  }
  const [under, over] = [base, overrides].map(({ publish }) => (isMapping(publish) ? publish.pullRequest : undefined));
  if (isMapping(merged.publish) && isMapping(under) && isMapping(over))
    merged.publish.pullRequest = { ...under, ...over };
  return merged;
}

interface RecordedCheckout {
  branch?: string;
  head: string;
  base: Base;
}

/**
 * Builds a resume's request from the recorded request and the changes. Throws `SELECTION_CHANGED` for a change to a
 * field that determined the checkout. If the resume syncs the selection, it may name another commit than the recorded one.
 */
export function resumedRequest(
  recorded: LaunchRequest,
  changes: RequestChanges,
  checkout?: RecordedCheckout,
  { syncsSelection = false } = {},
): LaunchRequest {
  const requireUnchanged = (
    field: keyof RequestChanges,
    recordedValue: string | number | boolean | undefined,
    isSame?: (requested: string) => boolean,
  ) => {
    const requested = changes[field];
    if (requested === undefined || typeof requested === 'object') return;
    if (requested === recordedValue || isSame?.(String(requested))) return;
    const description = recordedValue === undefined ? `no ${field}` : `${field} ${quoted(String(recordedValue))}`;
    throw selectionChanged(field, `The launch has ${description}; the resume asks for ${quoted(String(requested))}.`);
  };
  const isHead = (sha: string) => checkout?.head.startsWith(sha) === true;
  requireUnchanged('repo', recorded.repo, (repo) => repoIdentity(repo) === repoIdentity(recorded.repo));
  for (const field of ['pr', 'tag', 'from', 'rerunOf'] as const) requireUnchanged(field, recorded[field]);
  requireUnchanged('commit', recorded.commit, isHead);
  const source = ({ contribution }: RequestChanges) =>
    contribution && `${repoIdentity(contribution.sourceUrl)} ${contribution.headBranch}`;
  const { contribution } = changes;
  const isOtherCommit = contribution && checkout && !syncsSelection && !isHead(contribution.headSha);
  if (contribution && (source(changes) !== source(recorded) || isOtherCommit)) {
    throw selectionChanged(
      'contribution',
      'The resume asks for a contribution whose source, branch or commit differs from that of the launch.',
    );
  }
  requireUnchanged('branch', recorded.branch, (branch) => branch === checkout?.branch);
  requireUnchanged('executor', withDefaults(recorded).executor);
  if (checkout) {
    if (changes.sparse && String(sparseFolders(changes.sparse)) !== String(sparseFolders(recorded.sparse ?? [])))
      throw selectionChanged('sparse', 'The resume asks for other folders than the launch has checked out.');
    requireUnchanged('dirty', recorded.dirty ?? false);
    requireUnchanged('detach', recorded.detach ?? false);
    if (!syncsSelection) requireUnchanged('expectSha', checkout.head, isHead);
    requireUnchanged('base', checkout.base.branch, (base) => branchOfBase(base) === checkout.base.branch);
  }
  // Once there is a checkout, its record names the commit, and these fields only say how the launch began.
  const kept = { branch: recorded.branch, commit: recorded.commit };
  const began = checkout && { expectSha: recorded.expectSha, contribution: recorded.contribution };
  return parseWholeRequest({ ...mergeRequests(recorded, changes), ...kept, ...began });
}

function selectionChanged(field: string, message: string): LaunchFailure {
  const sync = ['expectSha', 'commit', 'contribution'].includes(field)
    ? ' If someone has pushed since, `resume --sync` merges the work onto the new tip, which --expect-sha may name.'
    : '';
  const hint = `Leave ${field} out to continue in the same workspace, or start a new launch.${sync}`;
  return new LaunchFailure('SELECTION_CHANGED', message, { field, hint });
}
