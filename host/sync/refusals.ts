// A sync is refused if it would destroy something that no snapshot has. It has changed nothing by then.
import { join } from 'node:path';
import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { firstFew } from '../../contract/text.ts';
import type { RunContext } from '../context/run-context.ts';
import { diffTrees, touchesSubmodule } from '../git/diff.ts';
import type { Repository } from '../git/git.ts';
import { AS_BYTES, displayPath, fromBytes, splitZ } from '../git/paths.ts';
import type { SnapshotRecord } from '../records/record.ts';
import { checkoutOf } from '../records/run-state.ts';
import type { MergedWork } from './merge.ts';

type Context = Pick<RunContext, 'state' | 'git' | 'machine' | 'workspace'>;

const refusal = (message: string, remedy: string) =>
  new LaunchFailure('SYNC_FAILED', message, { hint: `${remedy} Nothing was changed.` });

export function requireNoRebase({ state }: Context, { work }: SnapshotRecord): void {
  if (!work?.isRebasing) return;
  throw refusal(
    'The workspace is in the middle of a rebase, so its files are not all of the work.',
    `Finish or abort the rebase, for example in \`${commandLine('shell', state.id)}\`.`,
  );
}

/** `scratch` has both trees. */
export async function requireNothingLost(
  run: Context,
  scratch: Repository,
  before: SnapshotRecord,
  merged: MergedWork,
) {
  const { id } = run.state;
  const changes = await diffTrees(scratch, before.tree, merged.tree);
  if (before.omitted && changes.some(touchesSubmodule)) {
    const message = `The sync would update submodules, and no snapshot has the work in ${firstFew(before.omitted)}.`;
    throw refusal(message, 'Push or discard that work first.');
  }
  const added = changes.filter(({ status }) => status === 'A').map(({ path }) => path);
  const ignored = await findIgnoredInTheWay(run, added);
  if (ignored.length > 0) {
    const message = `The sync would overwrite these ignored files, which no snapshot has: ${firstFew(ignored.map(displayPath))}.`;
    throw refusal(message, `Move or delete them, for example in \`${commandLine('shell', id)}\`.`);
  }
  const { branch, head } = checkoutOf(run.state);
  if (branch === undefined || merged.head === head) return;
  const others = ['rev-list', '--max-count=1', `refs/heads/${branch}`, `^${head}`, '^HEAD', '--'];
  if (await run.git.workTree(run.workspace).runIgnoringFailure(others)) {
    const message = `The sync would move the branch ${branch}, which has commits that the workspace's HEAD lacks.`;
    throw refusal(message, `Switch back to it or merge it, for example in \`${commandLine('shell', id)}\`.`);
  }
}

/** The ignored files and folders that writing these new files would replace. All paths are bytes. */
async function findIgnoredInTheWay({ git, machine, workspace }: Context, added: string[]): Promise<string[]> {
  if (added.length === 0) return [];
  // A folder that is ignored as a whole is one entry, with a slash at its end.
  const flags = ['-z', '--others', '--ignored', '--exclude-standard', '--directory'];
  const ignored = new Set(splitZ(await git.workTree(workspace).run(['ls-files', ...flags], AS_BYTES)));
  const files = new Set(added);
  const found = new Set([...ignored].filter((entry) => selfAndParents(entry).some((path) => files.has(path))));
  for (const file of added) {
    let isIgnored = false;
    for (const path of selfAndParents(file)) {
      const kind = isIgnored ? await machine.kindOf(join(workspace, fromBytes(path))) : undefined;
      if (ignored.has(path) || (kind !== undefined && (kind !== 'folder' || path === file))) found.add(path);
      if (found.has(path)) break;
      isIgnored ||= ignored.has(`${path}/`);
    }
  }
  return [...found];
}

/** For `a/b`, that is `a` and `a/b`. */
function selfAndParents(path: string): string[] {
  return path.split('/').map((_, index, names) => names.slice(0, index + 1).join('/'));
}
