import { posix } from 'node:path';
import type { LineComment } from '../forges/forge.ts';
import type { Repository } from '../git/git.ts';
import { splitZ } from '../git/paths.ts';

/** Every forge shows this many unchanged lines around a change. */
const CONTEXT_LINES = 3;

type Comment = Pick<LineComment, 'path' | 'line' | 'body'>;

/** Sorts comments into those on a line that the diff between two commits shows, and the others. */
export async function placeComments(repository: Repository, [from, to]: [string, string], comments: Comment[]) {
  const oldPaths = await listChangedFiles(repository, from, to);
  const linesByPath = new Map<string, Map<number, number | undefined>>();
  const [placed, outside]: [LineComment[], Comment[]] = [[], []];
  for (const comment of comments) {
    const path = posix.normalize(comment.path);
    const oldPath = oldPaths.get(path);
    if (oldPath !== undefined && !linesByPath.has(path)) {
      const pathspecs = [oldPath, path].map((it) => `:(literal)${it}`);
      const flags = ['-r', '--find-renames', `--unified=${CONTEXT_LINES}`];
      linesByPath.set(path, shownLines(await repository.run(['diff-tree', ...flags, from, to, '--', ...pathspecs])));
    }
    const lines = linesByPath.get(path);
    if (oldPath !== undefined && lines?.has(comment.line))
      placed.push({ ...comment, path, oldPath, oldLine: lines.get(comment.line) });
    else outside.push(comment);
  }
  return { placed, outside };
}

/** Maps each file that was added, changed or renamed to the path that it had before. */
async function listChangedFiles(repository: Repository, from: string, to: string): Promise<Map<string, string>> {
  const fields = splitZ(
    await repository.run(['diff-tree', '-r', '-z', '--find-renames', '--name-status', '--diff-filter=d', from, to]),
  );
  const files = new Map<string, string>();
  for (let index = 0; index < fields.length;) {
    const [status = '', oldPath = ''] = [fields[index++], fields[index++]];
    files.set(status.startsWith('R') ? (fields[index++] ?? '') : oldPath, oldPath);
  }
  return files;
}

/** Maps the number of each line that a patch shows of the new file to its old number, unless the line is new. */
function shownLines(patch: string): Map<number, number | undefined> {
  const lines = new Map<number, number | undefined>();
  let position: { before: number; after: number } | undefined;
  for (const line of patch.split('\n')) {
    const [, before, after] = /^@@ -(\d+)\S* \+(\d+)/.exec(line) ?? [];
    if (before !== undefined) position = { before: Number(before), after: Number(after) };
    else if (!position || line.startsWith('diff ')) position = undefined;
    else if (line.startsWith('+')) lines.set(position.after++, undefined);
    else if (line.startsWith('-')) position.before++;
    else if (line.startsWith(' ')) lines.set(position.after++, position.before++);
  }
  return lines;
}
