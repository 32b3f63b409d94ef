import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Home } from '../../system/home.ts';
import { launchName } from '../../system/launch-name.ts';
import type { GitTools } from '../git/git.ts';
import { initWithAlternates } from '../git/isolated-checkout.ts';
import { lfsObjectPath } from '../git/lfs.ts';
import { importObjects } from '../git/objects.ts';
import { readRefs, excluding } from '../git/repository.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import { copyHistory } from '../snapshots/copy-history.ts';
import {
  DELIVERY_REFS,
  HEAD_REFS,
  launchNameIn,
  launchRef,
  type StoreRepository,
} from '../snapshots/store-repository.ts';
import type { Manifest, StoredGit } from './layout.ts';
import { unreadable } from './objects/envelope.ts';
import type { Storage } from './objects/storage.ts';

export interface Download {
  storage: Storage;
  tools: GitTools;
  home: Home;
  launchId: string;
  /** The host's snapshot store for the launch's repository. */
  store: StoreRepository;
}

/** Copies what a manifest names to the host, except for the record. Only the refs that `isWanted` selects are set. */
export async function downloadLaunch(
  download: Download,
  { git, files }: Manifest,
  isWanted: (ref: string) => boolean = () => true,
) {
  const { storage, tools, home, launchId, store } = download;
  const { machine } = tools;
  const folder = join(home.launch(launchId), 'download');
  await machine.remove(folder);
  try {
    if (git) await downloadGit(download, git, join(folder, 'git'), isWanted);
    for (const [name, { keys, sha256 }] of Object.entries(files)) {
      const incoming = join(folder, 'file');
      await storage.download(keys, incoming);
      const hash = createHash('sha256');
      for await (const chunk of createReadStream(incoming)) hash.update(chunk as Buffer);
      if (hash.digest('hex') !== sha256) throw unreadable(keys[0] ?? name, `does not add up to the file ${name}.`);
      const path = name.startsWith('lfs/')
        ? lfsObjectPath(store.gitDir, basename(name))
        : join(home.launch(launchId), name);
      await machine.makeFolder(dirname(path));
      await machine.move(incoming, path);
    }
  } finally {
    await machine.remove(folder);
  }
}

/** The bundles are unpacked in a repository of their own, so that the store gets only what the launch's refs reach. */
async function downloadGit(download: Download, stored: StoredGit, gitDir: string, isWanted: (ref: string) => boolean) {
  const { storage, tools, launchId, store } = download;
  const { git, machine } = tools;
  const { base, bundles, commits, shallow } = stored;
  await store.ensure(base.commit);
  await initWithAlternates(tools, gitDir, [store.gitDir], base.commit);
  await addShallowCommits(machine, gitDir, [...shallow, ...(await readShallowCommits(machine, store.gitDir))]);
  const repository = git.bare(gitDir);

  const check = ['rev-list', '--objects', '--quiet', base.commit, '--not', `--glob=${HEAD_REFS}`];
  const hasBase = (await store.repository.runIgnoringFailure(check)) !== undefined;
  for (const [index, { key, tip }] of [{ key: base.key, tip: base.commit }, ...bundles].entries()) {
    if (index > 0 || !hasBase) {
      await storage.download([key], join(gitDir, 'incoming.bundle'));
      await repository.run(['bundle', 'unbundle', join(gitDir, 'incoming.bundle')]);
    }
    // Git takes a bundle only if a ref reaches the commits that it builds on.
    await repository.run(['update-ref', 'refs/heads/stored', tip]);
  }

  const refs = Object.entries(stored.refs).filter(([ref]) => launchNameIn(ref) === launchName(launchId));
  for (const [, head] of refs.filter(([ref]) => ref.startsWith(HEAD_REFS)))
    await store.pinHead(launchId, head, (present) =>
      copyHistory(store, { checkouts: [], mirror: gitDir }, head, present),
    );
  const pinned = [
    ...refs.filter(([ref]) => !ref.startsWith(HEAD_REFS) && isWanted(ref)),
    ...commits.map((commit) => [launchRef(DELIVERY_REFS, launchId, commit), commit] as const),
  ];
  const heads = [...(await readRefs(store.repository, [HEAD_REFS])).values()];
  const boundary = shallow.map((commit) => `--shallow ${commit}`);
  await importObjects(store, [gitDir], [...boundary, ...pinned.map(([, object]) => object), ...excluding(heads)]);
  for (const [ref, object] of pinned) await store.pin(ref, object);
}
