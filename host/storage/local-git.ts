// What the host has of a launch's work as git objects: in the snapshot store, its history and its checkpoints.
import { join } from 'node:path';
import type { Home } from '../../system/home.ts';
import type { GitTools, Repository } from '../git/git.ts';
import { initWithAlternates } from '../git/isolated-checkout.ts';
import { lfsObjectPath, lfsObjectsInCommits } from '../git/lfs.ts';
import { writeAlternates } from '../git/objects.ts';
import { readRefs, excluding } from '../git/repository.ts';
import { readShallowCommits, replaceShallowCommits } from '../git/shallow.ts';
import { checkpointOf, type LaunchRecord } from '../records/record.ts';
import { checkpointRepositories } from '../snapshots/checkpoint-folders.ts';
import { launchRefPrefixes } from '../snapshots/store-repository.ts';
import { describeFile, type LocalFile } from './upload-files.ts';

export interface LocalGit {
  /** Reads all of those objects, and takes the commits that only bundles need. */
  repository: Repository;
  gitDir: string;
  head: string;
  /** The tree of the latest work. */
  tree: string;
  refs: Record<string, string>;
  checkpoint: string | undefined;
  /** The agent's own commits, and the upstream ones that it has merged. */
  agentCommits: string[];
  shallow: string[];
  lfsFiles: LocalFile[];
}

/** Undefined until the snapshot store has the launch's head. */
export async function readLocalGit(tools: GitTools, home: Home, record: LaunchRecord): Promise<LocalGit | undefined> {
  const { git, machine } = tools;
  const { id, runs, checkout, start, snapshot } = record;
  const store = home.snapshotStore(runs[0].request.repo);
  const head = checkout?.head ?? start?.head;
  if (head === undefined || !(await machine.kindOf(store))) return undefined;
  const refs = Object.fromEntries(await readRefs(git.bare(store), launchRefPrefixes(id)));
  if (Object.keys(refs).length === 0) return undefined;

  const history = (await machine.kindOf(home.history(id))) ? [home.history(id)] : [];
  const sources = [store, ...history, ...checkpointRepositories(home, record)];
  const gitDir = join(home.launch(id), 'upload.git');
  if (await machine.kindOf(join(gitDir, 'objects/info/alternates'))) await writeAlternates(machine, gitDir, sources);
  else await initWithAlternates(tools, gitDir, sources, head);
  const shallow = [...new Set((await Promise.all(sources.map((path) => readShallowCommits(machine, path)))).flat())];
  await replaceShallowCommits(machine, gitDir, shallow);
  const repository = git.bare(gitDir);

  const checkpoint = checkpointOf(record)?.snapshot;
  const latest = checkpoint ?? snapshot;
  const present = await filterPresent(repository, [head, latest?.commit, ...listAgentCommits(record)]);
  if (!present.includes(head)) return undefined;
  if (latest && !present.includes(latest.commit)) throw new Error(`The host has lost the commit ${latest.commit}.`);
  const agentCommits = present.filter((commit) => commit !== head && commit !== latest?.commit);
  const lfsFiles = await findLfsFiles(tools, repository, sources, [...present, ...excluding([head])]);
  const tree = latest?.tree ?? `${head}^{tree}`;
  return { repository, gitDir, head, tree, refs, checkpoint: checkpoint?.commit, agentCommits, shallow, lfsFiles };
}

function listAgentCommits(record: LaunchRecord): string[] {
  const { snapshot, start, applied = [], pushed = [] } = record;
  const works = [snapshot, checkpointOf(record)?.snapshot, start?.work?.snapshot].map((it) => it?.work);
  const deliveries = [...applied, ...pushed].map(({ delivery }) => delivery);
  return [...works, ...deliveries].flatMap((it) => [...(it?.heads ?? []), ...(it?.upstream ?? [])]);
}

async function filterPresent(repository: Repository, commits: (string | undefined)[]): Promise<string[]> {
  const input = [...new Set(commits)].flatMap((commit) => (commit === undefined ? [] : `${commit}\n`)).join('');
  return (await repository.run(['cat-file', '--batch-check'], { input })).match(/^[\da-f]+(?= commit)/gm) ?? [];
}

async function findLfsFiles({ machine }: GitTools, repository: Repository, sources: string[], revisions: string[]) {
  const withLfs = [];
  for (const source of sources) if (await machine.kindOf(join(source, 'lfs/objects'))) withLfs.push(source);
  const files = [];
  for (const oid of withLfs.length > 0 ? await lfsObjectsInCommits(repository, revisions) : []) {
    const found = await Promise.all(withLfs.map((source) => describeFile(`lfs/${oid}`, lfsObjectPath(source, oid))));
    files.push(found.find(Boolean));
  }
  return files.filter((file) => file !== undefined);
}
