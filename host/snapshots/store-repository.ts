import { dirname, join } from 'node:path';
import { launchName } from '../../system/launch-name.ts';
import type { GitTools, Repository, RepositoryOptions } from '../git/git.ts';
import { readRefs, initRepository } from '../git/repository.ts';
import type { RepositoryOnMachine } from '../git/transfer.ts';

/** The bare repository of a snapshot store, on one machine. */
export interface StoreRepository extends RepositoryOnMachine {
  /** The same repository, with a work tree, an index or other settings. */
  with: (options: RepositoryOptions) => Repository;
  /** Creates the repository unless it exists, with the object format of `anyObject`. */
  ensure: (anyObject: string) => Promise<void>;
  /** Points a ref at a commit, so that the commit is kept. */
  pin: (ref: string, commit: string) => Promise<void>;
  /**
   * Pins a launch's head. If no launch has pinned it yet, `copy` brings it in first, given the heads that are there.
   */
  pinHead: (launchId: string, head: string, copy: (presentHeads: string[]) => Promise<void>) => Promise<void>;
}

export const SNAPSHOT_REFS = 'refs/slipway/snapshots';
export const HEAD_REFS = 'refs/slipway/heads';
/** These keep the tree that each run's setup left. */
export const SETUP_REFS = 'refs/slipway/setups';

/** These keep the trees that were delivered, where those differ from the snapshot's. */
export const DELIVERY_REFS = 'refs/slipway/deliveries';

/** One of a launch's refs in a store. `kind` is one of the prefixes above. */
export function launchRef(kind: string, launchId: string, rest: string): string {
  return `${kind}/${launchName(launchId)}/${rest}`;
}

/** The name of the launch that such a ref belongs to. */
export function launchNameIn(ref: string): string {
  return ref.split('/')[3] ?? '';
}

/** The prefixes of all refs of one launch. */
export function launchRefPrefixes(launchId: string): string[] {
  return [SNAPSHOT_REFS, HEAD_REFS, SETUP_REFS, DELIVERY_REFS].map((kind) => launchRef(kind, launchId, ''));
}

/** The end of the name of a snapshot that a resume took before its setup. */
export const BEFORE_SETUP = '-before-setup';
/** A workspace may be removed once it has a snapshot, so the snapshot must survive a power cut. */
const DURABLE = { 'core.fsync': 'committed', 'core.fsyncMethod': 'batch' };

export function openStoreRepository(
  { git, machine }: GitTools,
  gitDir: string,
  withLock: (work: () => Promise<void>) => Promise<void>,
): StoreRepository {
  const withOptions = (options: RepositoryOptions) =>
    git.at({ ...options, gitDir, config: { ...DURABLE, ...options.config } });
  const repository = withOptions({});

  async function ensure(anyObject: string): Promise<void> {
    if (await machine.kindOf(gitDir)) return;
    await withLock(async () => {
      if (await machine.kindOf(gitDir)) return;
      const temporary = `${gitDir}.new`;
      await machine.makeFolder(dirname(gitDir));
      await machine.remove(temporary);
      await initRepository(git, temporary, anyObject, { isBare: true });
      await machine.move(temporary, gitDir);
    });
  }

  async function pin(ref: string, commit: string): Promise<void> {
    // Each ref has only one writer, so any lock file was left by a git that was killed.
    await machine.remove(join(gitDir, `${ref}.lock`));
    await repository.run(['update-ref', ref, commit]);
  }

  async function pinHead(launchId: string, head: string, copy: (presentHeads: string[]) => Promise<void>) {
    const ref = launchRef(HEAD_REFS, launchId, head);
    if (await machine.kindOf(join(gitDir, ref))) return;
    await ensure(head);
    await withLock(async () => {
      const present = new Set((await readRefs(repository, [HEAD_REFS])).values());
      if (!present.has(head)) await copy([...present]);
      await pin(ref, head);
    });
  }

  return { machine, gitDir, repository, with: withOptions, ensure, pin, pinHead };
}
