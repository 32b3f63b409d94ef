import { join, posix } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import * as z from 'zod';
import { messageOf } from '../../contract/failure.ts';
import { LIMITS } from '../../contract/fields.ts';
import { mask } from '../../contract/mask.ts';
import { reviewFileOf, reviewSchema, type Review } from '../../contract/publish.ts';
import type { RunContext } from '../context/run-context.ts';
import { isBehindLink } from '../git/folders.ts';
import type { Repository } from '../git/git.ts';
import { AS_BYTES } from '../git/paths.ts';
import { checkoutOf } from '../records/run-state.ts';
import { readWorkspaceFile } from '../snapshots/outputs.ts';
import { parseJsonFile } from './json-schema.ts';

type ReviewContext = Pick<RunContext, 'state' | 'report' | 'machine' | 'workspace'>;

/** Before the first turn, removes any review file that the pull request, its setup or an earlier run has left. */
export async function clearReviewFile({ state, machine, workspace }: ReviewContext): Promise<void> {
  const path = reviewFileOf(state.request);
  if (path === undefined || state.runRecord.publication?.isReviewCleared) return;
  const kind = (await isBehindLink(machine, workspace, path)) ? undefined : await machine.kindOf(join(workspace, path));
  if (kind !== undefined && kind !== 'folder') await machine.remove(join(workspace, path));
  await state.update((_, { publication }) => Object.assign(publication ?? {}, { isReviewCleared: true }));
}

/** Reads the review that the agent wrote. Throws an error whose message follows the file's name. `store` has the head. */
export async function readReviewFile(
  run: ReviewContext,
  store: Repository,
  path: string,
  secrets: string[],
): Promise<Review> {
  const { state, machine, workspace } = run;
  const content = await readWorkspaceFile(run, path, LIMITS.outputBytes).catch((error: unknown) => {
    throw new Error(`was not read: ${messageOf(error)}`);
  });
  if ((await isBehindLink(machine, workspace, path)) || (await machine.kindOf(join(workspace, path))) !== 'file')
    throw new Error('must be a regular file, and not a symbolic link or behind one');
  // `git checkout` may have brought the pull request's own file back.
  const inHead = await store.runIgnoringFailure([
    'rev-parse',
    '--verify',
    '--quiet',
    `${checkoutOf(state).head}:${posix.normalize(path)}`,
  ]);
  const options = { ...AS_BYTES, input: content.toString('latin1') };
  if (inHead !== undefined && inHead === (await store.run(['hash-object', '--stdin'], options)))
    throw new Error('is the file that came with the pull request, and not your review');
  const text = mask(legacyHookDecode(content, 'utf-8'), secrets);
  return reviewSchema.parse(await parseJsonFile(text, z.toJSONSchema(reviewSchema, { io: 'input' }), secrets));
}
