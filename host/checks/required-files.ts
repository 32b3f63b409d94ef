import { join, posix } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from '../../contract/failure.ts';
import { LIMITS } from '../../contract/fields.ts';
import { mask } from '../../contract/mask.ts';
import { reviewFileOf } from '../../contract/publish.ts';
import { isUntrusted } from '../../contract/request.ts';
import type { RunContext } from '../context/run-context.ts';
import { isBehindLink } from '../git/folders.ts';
import type { Repository } from '../git/git.ts';
import { AS_BYTES } from '../git/paths.ts';
import { checkoutOf, type RunState } from '../records/run-state.ts';
import { readWorkspaceFile } from '../snapshots/outputs.ts';

type FilesContext = Pick<RunContext, 'state' | 'report' | 'machine' | 'workspace'>;

/** The required files that only the agent may have written. On your own branch, an output may be a file that it edits. */
function ownFilesOf({ request }: RunState): string[] {
  const outputs = isUntrusted(request) ? Object.keys(request.outputSchemas ?? {}) : [];
  return [...outputs, reviewFileOf(request)].filter((path) => path !== undefined);
}

/** Before the first turn, removes those that the pull request, its setup or an earlier run has left. */
export async function clearRequiredFiles({ state, machine, workspace }: FilesContext): Promise<void> {
  const paths = ownFilesOf(state);
  if (paths.length === 0 || state.runRecord.requiredFiles) return;
  for (const path of paths) {
    const kind = (await isBehindLink(machine, workspace, path))
      ? undefined
      : await machine.kindOf(join(workspace, path));
    if (kind !== undefined && kind !== 'folder') await machine.remove(join(workspace, path));
  }
  await state.update((_, runRecord) => (runRecord.requiredFiles = {}));
}

/** Reads a required file, with secrets masked. Throws an error whose message follows the file's name. `store` has the head. */
export async function readRequiredFile(run: FilesContext, store: Repository, path: string, secrets: string[]) {
  const { state, machine, workspace } = run;
  const content = await readWorkspaceFile(run, path, LIMITS.outputBytes).catch((error: unknown) => {
    throw new Error(`was not read: ${messageOf(error)}`);
  });
  if (ownFilesOf(state).includes(path)) {
    if ((await isBehindLink(machine, workspace, path)) || (await machine.kindOf(join(workspace, path))) !== 'file')
      throw new Error('must be a regular file, and not a symbolic link or behind one');
    // `git checkout` may have brought the pull request's own file back.
    const name = `${checkoutOf(state).head}:${posix.normalize(path)}`;
    const inHead = await store.runIgnoringFailure(['rev-parse', '--verify', '--quiet', name]);
    const options = { ...AS_BYTES, input: content.toString('latin1') };
    if (inHead !== undefined && inHead === (await store.run(['hash-object', '--stdin'], options)))
      throw new Error('is the file that came with the pull request, and not your own');
  }
  return toText(content, secrets);
}

/** Undoes a check's changes to the required files. `putBack` leaves those that git ignores, and a later turn would adopt them. */
export async function restoreRequiredFiles(run: FilesContext, secrets: string[]): Promise<void> {
  const { state, machine, workspace } = run;
  for (const [path, text] of Object.entries(state.runRecord.requiredFiles ?? {})) {
    const content = await readWorkspaceFile(run, path, LIMITS.outputBytes).catch(() => undefined);
    if ((content && toText(content, secrets) === text) || (await isBehindLink(machine, workspace, path))) continue;
    await machine.remove(join(workspace, path));
    await machine.write(join(workspace, path), text);
  }
}

function toText(content: Buffer, secrets: string[]): string {
  return mask(legacyHookDecode(content, 'utf-8'), secrets);
}
