import { overlayAgent } from './agent.ts';
import { LaunchFailure } from './failure.ts';
import { isMapping } from './parse.ts';
import { parseRequest } from './parse-request.ts';
import { branchOfBase } from './refs.ts';
import { repoIdentity } from './repo.ts';
import { withDefaults, type LaunchRequest, type RequestChanges } from './request.ts';
import type { Base } from './result.ts';
import { quoted } from './text.ts';

/** `over` on top of `under`. The mappings that have entries of their own are merged, and the rest replaced. */
export function overlay(under: Record<string, unknown>, over: Record<string, unknown>): Record<string, unknown> {
  const merged = { ...under, ...over };
  if ('agent' in merged) merged.agent = overlayAgent(under.agent, over.agent);
  for (const field of ['env', 'labels', 'timeouts', 'warm']) {
    if (isMapping(under[field]) && isMapping(over[field])) merged[field] = { ...under[field], ...over[field] };
  }
  return merged;
}

/** The request of a resume. What the workspace was made from cannot change. */
export function resumedRequest(
  recorded: LaunchRequest,
  changes: RequestChanges,
  checkout?: { branch?: string; head: string; base: Base },
): LaunchRequest {
  const keep = (
    field: keyof RequestChanges,
    was: string | number | boolean | undefined,
    isSame?: (asked: string) => boolean,
  ) => {
    const asked = changes[field];
    if (asked === undefined || typeof asked === 'object') return;
    if (asked === was || isSame?.(String(asked))) return;
    const had = was === undefined ? `no ${field}` : `${field} ${quoted(String(was))}`;
    throw selectionChanged(field, `The launch has ${had}; the resume asks for ${quoted(String(asked))}.`);
  };
  keep('repo', recorded.repo, (repo) => repoIdentity(repo) === repoIdentity(recorded.repo));
  keep('pr', recorded.pr);
  const source = ({ contribution }: RequestChanges) =>
    contribution && `${repoIdentity(contribution.sourceUrl)} ${contribution.headBranch}`;
  const { contribution } = changes;
  const isOtherCommit = contribution && checkout && !checkout.head.startsWith(contribution.headSha);
  if (contribution && (source(changes) !== source(recorded) || isOtherCommit)) {
    throw selectionChanged('contribution', 'The resume asks for another contribution than the launch has.');
  }
  keep('branch', recorded.branch, (branch) => branch === checkout?.branch);
  keep('executor', withDefaults(recorded).executor);
  if (checkout) {
    keep('dirty', recorded.dirty ?? false);
    keep('detach', recorded.detach ?? false);
    keep('expectSha', checkout.head, (sha) => checkout.head.startsWith(sha));
    keep('base', checkout.base.branch, (base) => branchOfBase(base) === checkout.base.branch);
  }
  return parseRequest({ ...overlay(recorded, changes), branch: recorded.branch });
}

function selectionChanged(field: string, message: string): LaunchFailure {
  const hint = `Leave ${field} out to go on in the same workspace, or start a new launch.`;
  return new LaunchFailure('SELECTION_CHANGED', message, { field, hint });
}
