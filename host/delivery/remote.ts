import { resolve } from 'node:path';
import type { Allowance } from '../../contract/operations.ts';
import { isRelativePath } from '../../contract/repo.ts';
import type { ConfigEntry } from '../env/git-config.ts';
import { withoutLogin } from '../git/checkout-remote.ts';
import { gitFoldersOf } from '../git/folders.ts';
import type { GitTools, Repository } from '../git/git.ts';
import { checkoutOf, type RunState } from '../records/run-state.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import { withScratch, type Scratch } from './scratch.ts';
import { findChangedSettings, guardedCheckoutOf } from './setting-digests.ts';
import { readUserSettings, TRANSPORT_KEYS } from './user-settings.ts';

/** A remote, set up in a scratch repository under the name `origin`, with no refspec. */
export interface Remote {
  /** Its address for messages, without any login. */
  name: string;
  repository: Repository;
  /** The settings that give the scratch repository this remote. */
  entries: ConfigEntry[];
}

export interface RemoteAddress {
  url: string;
  /** Whether it comes from `remote.origin.pushurl`, to which git applies no `pushInsteadOf`. */
  isPushUrl: boolean;
  /** The checkout whose settings apply. */
  checkout: string | undefined;
}

/** Origin's address: for a worktree, as the checkout has it now. The caller has checked that against the digests. */
export async function findOriginAddress({ git, machine }: GitTools, state: RunState, direction: 'fetch' | 'push') {
  const checkout = await guardedCheckoutOf(machine, state);
  const settings = checkout === undefined ? [] : await git.listSettings(checkout);
  const read = (name: string) => {
    // Of several URLs, git fetches from the first.
    const url = settings.filter(({ key }) => key === `remote.origin.${name}`).at(direction === 'fetch' ? 0 : -1)?.value;
    return url && isRelativePath(url) ? resolve(checkout ?? '/', url) : url;
  };
  const { origin, pushUrl } = checkout === undefined ? state.record : { origin: read('url'), pushUrl: read('pushurl') };
  const isPushUrl = direction === 'push' && pushUrl !== undefined;
  const url = isPushUrl ? pushUrl : origin;
  return url === undefined ? undefined : ({ url, isPushUrl, checkout } satisfies RemoteAddress);
}

/** `otherUrl` is the launch's origin, if `address` leads elsewhere. The settings for `origin` are then left out. */
export async function openRemote(scratch: Scratch, address: RemoteAddress, otherUrl?: string): Promise<Remote> {
  const { url, isPushUrl, checkout } = address;
  // `git remote` knows only the remotes in a repository's own file. The URL may hold a token, so it is not put there.
  await scratch.repository.run(['config', 'remote.origin.mirror', 'false']);
  const entries: ConfigEntry[] = [['remote.origin.url', url]];
  if (isPushUrl) entries.push(['remote.origin.pushurl', url]);
  if (otherUrl !== undefined) entries.push(['remote.base.url', otherUrl]);
  const keys = otherUrl === undefined ? TRANSPORT_KEYS : new RegExp(`(?!remote\\.)${TRANSPORT_KEYS.source}`);
  const { repository } = await readUserSettings(scratch, { checkout, keys, base: entries });
  return { name: withoutLogin(url), repository, entries };
}

/** Calls `use` with a scratch repository that can fetch from the launch's origin, if there is one. */
export async function withOriginScratch<T>(
  run: GitTools & { state: RunState },
  store: SnapshotStore,
  allow: Allowance[],
  use: (scratch: Scratch, remote: Remote | undefined) => Promise<T>,
): Promise<T> {
  const { state, machine } = run;
  const address = await findOriginAddress(run, state, 'fetch');
  const checkout = await guardedCheckoutOf(machine, state);
  // Changed settings could run the agent's programs, so the recorded address and the global settings are used instead.
  const isTrusted =
    checkout === undefined ||
    allow.includes('settings') ||
    (await findChangedSettings(run.git, state, ['transport'])).length === 0;
  const trusted =
    address && (isTrusted ? address : { ...address, url: state.record.origin ?? '', checkout: undefined });
  const common = checkout && (await gitFoldersOf(machine, checkout))?.common;
  const options = { head: checkoutOf(state).head, others: common ? [common] : [] };
  return withScratch(run, store, options, async (scratch) =>
    use(scratch, trusted && (await openRemote(scratch, trusted))),
  );
}
