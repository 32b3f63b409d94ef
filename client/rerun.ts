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
  const isReselected = SELECTING_FIELDS.some(
    (field) => overrides[field] !== undefined && JSON.stringify(overrides[field]) !== JSON.stringify(original[field]),
  );
  // Trust and an expected commit were given for the old selection.
  const selection = ['expectSha', 'trusted', ...SELECTING_FIELDS.filter((field) => field !== 'repo' || overrides.from)];
  const dropped = [...DROPPED_FIELDS, ...(isReselected ? selection : [])];
  const kept = Object.entries({ ...original, ...(isReselected && { repo: first.result.repo }) });
  const request = mergeRequests(Object.fromEntries(kept.filter(([field]) => !dropped.includes(field))), overrides);
  // A launch that no host has recorded has no commit to pin.
  const isPinned = !isReselected && first.result.run !== undefined;
  return parseLaunchInput({ ...request, ...(isPinned && { rerunOf: id }) });
}
