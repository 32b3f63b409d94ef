// A worktree shares its git configuration with the user's checkout, so its agent can write settings that Slipway's git
// would then obey. The record keeps a digest of each such setting, never its value, which may hold a secret.
import { createHash } from 'node:crypto';
import { withoutUser } from '../../contract/repo.ts';
import type { Machine } from '../../system/machine.ts';
import { gitFoldersOf } from '../git/folders.ts';
import type { Git } from '../git/git.ts';
import { hasAgentStarted } from '../records/record.ts';
import { userCheckoutOf, type RunState } from '../records/run-state.ts';
import { anyOf } from './user-settings.ts';

/** The settings that name a program or an address, by what uses them. */
const GUARDED = {
  transport: anyOf([
    /^(?:url|protocol)\./,
    // Most HTTP settings decide whom git talks to, or which files it uses for that. These few only tune it.
    /^http\.(?!(?:.*\.)?(?:postbuffer|version|lowspeedlimit|lowspeedtime|maxrequests|minsessions)$)/,
    /^credential\.(?:.*\.)?helper$/,
    /^core\.(?:sshcommand|gitproxy)$/,
    /^remote\.origin\.(?:\w*url|proxy|receivepack|uploadpack|vcs)$/,
    /^lfs\.\w*url$/,
  ]),
  lfs: /^lfs\.(?:extension\.|customtransfer\.|(?:.*\.)?standalonetransferagent$)/,
  signing: /^gpg\.(?:(?:.*\.)?program|ssh\.defaultkeycommand)$/,
  filters: /^filter\.(?!lfs\.).*\.(?:clean|smudge|process)$/,
};

export type SettingUse = keyof typeof GUARDED;

/** Records the digests at a worktree launch's first run. A resume keeps them, so it approves no change. */
export async function recordSettingDigests(git: Git, state: RunState): Promise<void> {
  const checkout = userCheckoutOf(state.request);
  if (checkout === undefined || state.record.settingDigests || state.record.runs.some(hasAgentStarted)) return;
  const digests = await digestSettings(git, checkout, state.record.runs[0].id);
  await state.update((record) => (record.settingDigests = digests));
}

/** The keys of the settings for these uses that were added, changed or removed in the checkout since the launch. */
export async function findChangedSettings(
  git: Git,
  { request, record }: RunState,
  uses: SettingUse[],
  checkout = userCheckoutOf(request),
) {
  const before = record.settingDigests;
  if (checkout === undefined || !before) return [];
  const now = await digestSettings(git, checkout, record.runs[0].id);
  const keys = [...new Set([...Object.keys(before), ...Object.keys(now)])];
  return keys.filter((key) => before[key] !== now[key] && uses.some((use) => GUARDED[use].test(key)));
}

/** Whether this is a worktree launch of format 1, whose agent may have changed the checkout's settings unnoticed. */
export function lacksSettingDigests({ request, record }: RunState): boolean {
  return userCheckoutOf(request) !== undefined && !record.settingDigests;
}

/** The checkout whose settings apply to a worktree launch. A launch of format 1 has no digests, so it uses none. */
export async function guardedCheckoutOf(machine: Machine, { request, record }: RunState): Promise<string | undefined> {
  const checkout = record.settingDigests && userCheckoutOf(request);
  return checkout !== undefined && (await gitFoldersOf(machine, checkout)) ? checkout : undefined;
}

async function digestSettings(git: Git, checkout: string, salt: string): Promise<Record<string, string>> {
  const digests: Record<string, string> = {};
  for (const { key, value, scope } of await git.listSettings(checkout)) {
    const isInCheckout = scope === 'local' || scope === 'worktree';
    if (!isInCheckout || !Object.values(GUARDED).some((pattern) => pattern.test(key))) continue;
    // A key can hold a URL with a token in it.
    const name = withoutUser(key);
    digests[name] = createHash('sha256')
      .update(JSON.stringify([salt, digests[name], key, value]))
      .digest('hex');
  }
  return digests;
}
