import { isDeepStrictEqual } from 'node:util';
import { launchNotFound } from '../contract/failure.ts';
import { parseLaunchInput } from '../contract/parse-request.ts';
import { SELECTION_FIELDS, type LaunchInput, type RequestChanges } from '../contract/request.ts';
import { mergeRequests } from '../contract/resume.ts';
import { findLaunch } from './find.ts';
import type { Session } from './session.ts';

/** A rerun is a launch of its own. It must not stop the original, or publish over it. */
const DROPPED_FIELDS = ['id', 'group', 'publish', 'rerunOf'];
const SELECTING_FIELDS = [...SELECTION_FIELDS, 'from'] as const;

/** The request that a launch was started with, with these overrides, and pinned to the commit that it started on. */
export async function requestToRerun(session: Session, id: string, overrides: RequestChanges): Promise<LaunchInput> {
  const first = await findLaunch(session, id, ['launch']);
  if (!first) throw launchNotFound(id);
  const original = parseLaunchInput(first.argument);
  const replaced = replacedFields(original, overrides);
  const isReselected = replaced.length > 0;
  const dropped = [...DROPPED_FIELDS, ...replaced];
  const kept = Object.entries({ ...original, ...(isReselected && { repo: first.result.repo }) });
  const request = mergeRequests(Object.fromEntries(kept.filter(([field]) => !dropped.includes(field))), overrides);
  // A launch that no host has recorded has no commit to pin.
  const isPinned = !isReselected && first.result.run !== undefined;
  return parseLaunchInput({ ...request, ...(isPinned && { rerunOf: id }) });
}

/** The original's fields that no longer apply, because the overrides select other code. */
function replacedFields(original: LaunchInput, overrides: RequestChanges): string[] {
  const refFields = SELECTING_FIELDS.filter((field) => field !== 'repo');
  // A launch that selects nothing starts from its base.
  const startsFromBase = refFields.every((field) => !original[field]);
  const changed = [...SELECTING_FIELDS, ...(startsFromBase ? (['base'] as const) : [])].filter(
    (field) => overrides[field] !== undefined && !isDeepStrictEqual(overrides[field], original[field]),
  );
  if (changed.length === 0) return [];
  // Another commit is looked for in the same pull request or branch.
  const kept = changed.join() !== 'commit' ? [] : original.contribution ? ['pr'] : ['pr', 'branch'];
  // Trust and an expected commit were given for the old selection.
  return [
    'expectSha',
    'trusted',
    ...(overrides.from ? SELECTING_FIELDS : refFields).filter((field) => !kept.includes(field)),
  ];
}
