import { diffCommits, isBlob, type DiffEntry, type TreeEntry } from '../git/diff.ts';
import { lfsObjectPath } from '../git/lfs.ts';
import { fromBytes, toBytes } from '../git/paths.ts';
import { readFileChunks, readObjects, type ObjectVisitor } from '../git/read-objects.ts';
import { listRevisions } from '../git/repository.ts';
import type { SecretLocation } from '../records/work.ts';
import type { Scratch } from './scratch.ts';
import { compact, containsAny, displayMaskedPath, findForms, formsOf } from './secret-forms.ts';

/** What would leave the host. */
export interface Outgoing {
  /** The changed paths of the final tree. */
  changes: DiffEntry[];
  /** Selects the existing commits that would go with it. */
  revisions: string[];
  /** Other text, such as the commit message, by what to call it. */
  texts?: Record<string, string | undefined>;
}

export interface SecretScan {
  /** The files, commits and texts that add a secret, with the secret masked. */
  subjects: string[];
  /** The forms that were found in them. */
  forms: string[];
  /** Whether an existing commit has one, so that editing the files is not enough. */
  isInCommits: boolean;
}

/** For each object that holds a secret: the forms that it holds, with their offsets. */
type Hits = Map<string, Map<string, number>>;

const LFS_POINTER = /^version https:\/\/git-lfs[^]{0,900}^oid sha256:([\da-f]{64})$/m;

/** Finds the secrets that outgoing work adds. One that a file had before the change does not count. */
export async function scanForSecrets(scratch: Scratch, forms: string[], outgoing: Outgoing): Promise<SecretScan> {
  if (forms.length === 0) return { subjects: [], forms: [], isInCommits: false };
  const { repository } = scratch;
  const { changes, revisions, texts = {} } = outgoing;
  const commits = revisions.some((it) => !it.startsWith('^')) ? await listRevisions(repository, revisions) : [];
  const entries = [...changes, ...(await diffCommits(repository, commits))];
  const hits = await searchObjects(scratch, forms, [...blobIds(entries), ...commits]);
  const withSecret = await findAddedForms(scratch, hits, entries, changes);
  const named = entries.filter(({ status, path }) => status === 'A' && containsAny(forms, path));
  const files = [...named, ...withSecret.keys()];
  const finalPaths = new Set(files.filter((entry) => changes.includes(entry)).map(({ path }) => path));
  const subjects = [
    ...files.map(
      ({ path }) => displayMaskedPath(forms, path) + (finalPaths.has(path) ? '' : " (in the agent's commits)"),
    ),
    ...commits.filter((commit) => hits.has(commit)).map((commit) => `the message of commit ${commit.slice(0, 12)}`),
    ...Object.entries(texts).flatMap(([name, text]) => (text && containsAny(forms, toBytes(text)) ? [name] : [])),
  ];
  const added = [
    ...[...withSecret.values()].flat(),
    ...commits.flatMap((commit) => formsIn(hits, commit)),
    ...forms.filter((form) => named.some(({ path }) => containsAny([form], path))),
  ];
  const isInCommits = files.some((entry) => !changes.includes(entry)) || commits.some((commit) => hits.has(commit));
  return { subjects: [...new Set(subjects)], forms: [...new Set(added)], isInCommits };
}

/**
 * The entries that gain a secret, each with the forms that it gains. A file gains none that it had before, and none
 * that has only moved: that is, which a file among `finalChanges` has lost.
 */
async function findAddedForms(scratch: Scratch, hits: Hits, entries: DiffEntry[], finalChanges: DiffEntry[]) {
  const suspects = entries.filter(({ id }) => hits.has(id));
  const found = [...new Set(suspects.flatMap(({ id }) => formsIn(hits, id)))];
  const oldVersions = [...finalChanges, ...suspects].map(({ before }) => before);
  const oldHits = await searchObjects(scratch, found, blobIds(oldVersions));
  const moved = finalChanges.flatMap(({ id, before }) =>
    formsIn(oldHits, before.id).filter((form) => !formsIn(hits, id).includes(form)),
  );
  const added = new Map<DiffEntry, string[]>();
  for (const entry of suspects) {
    const old = [...moved, ...formsIn(oldHits, entry.before.id)];
    const gained = formsIn(hits, entry.id).filter((form) => !old.includes(form));
    if (gained.length > 0) added.set(entry, gained);
  }
  return added;
}

function formsIn(hits: Hits, id: string): string[] {
  return [...(hits.get(id)?.keys() ?? [])];
}

function blobIds(entries: TreeEntry[]): string[] {
  return entries.filter(isBlob).map(({ id }) => id);
}

/** One location for each of these forms, among the objects that `revisions` reach. A name is in its tree object. */
export async function locateForms(scratch: Scratch, forms: string[], revisions: string[]): Promise<SecretLocation[]> {
  if (forms.length === 0) return [];
  const objects = await listRevisions(scratch.repository, revisions, [
    '--objects',
    '--no-object-names',
    '--missing=allow-any',
  ]);
  const hits = [...(await searchObjects(scratch, forms, objects))];
  return forms.flatMap((form) => {
    const [object, offsets] = hits.find(([, found]) => found.has(form)) ?? [];
    return object === undefined ? [] : [{ object, start: offsets?.get(form) ?? 0, length: form.length }];
  });
}

/** Reads back the secrets that earlier snapshots were found to hold, in every form. */
export async function recoverForms(scratch: Scratch, locations: SecretLocation[]): Promise<string[]> {
  const recovered: string[] = [];
  for (const { object, start, length } of locations) {
    await readContents(scratch, [object], async (_, chunks) => {
      let [text, skipped] = ['', 0];
      for await (const chunk of chunks) {
        text += compact(chunk);
        const skip = Math.min(start - skipped, text.length);
        [text, skipped] = [text.slice(skip), skipped + skip];
        if (text.length >= length) break;
      }
      recovered.push(fromBytes(text.slice(0, length)));
    });
  }
  return formsOf(recovered);
}

async function searchObjects(scratch: Scratch, forms: string[], ids: string[]): Promise<Hits> {
  const hits: Hits = new Map();
  await readContents(scratch, forms.length > 0 ? ids : [], async (id, chunks) => {
    const found = await findForms(forms, chunks);
    if (found.size > 0) hits.set(id, found);
  });
  return hits;
}

/** Like `readObjects`, but an LFS pointer is replaced by its file, if the store has that. */
function readContents(scratch: Scratch, ids: string[], visit: ObjectVisitor): Promise<void> {
  const { machine, lfsGitDir } = scratch;
  return readObjects(scratch, scratch.gitDir, ids, async (id, chunks) => {
    const [text = ''] = Array.isArray(chunks) ? (chunks as string[]) : [];
    const oid = text.startsWith('version ') ? LFS_POINTER.exec(text)?.[1] : undefined;
    const file = oid === undefined ? undefined : lfsObjectPath(lfsGitDir, oid);
    if (file === undefined || !(await machine.kindOf(file))) return visit(id, chunks);
    async function* pointerAndFile(path: string) {
      yield text;
      yield* readFileChunks(machine, path);
    }
    return visit(id, pointerAndFile(file));
  });
}
