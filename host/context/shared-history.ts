// A workspace that shares its history lists a folder outside itself as a git alternate. That folder has hard links to the
// mirror's packs, and they stay until the workspace is removed, whatever happens to the mirror.
import { join } from 'node:path';
import { makeReadableFolder } from '../../system/files.ts';
import { sharedHistoryOf, type Home } from '../../system/home.ts';
import { launchName } from '../../system/launch-name.ts';
import type { Machine } from '../../system/machine.ts';
import { linkPacks } from '../git/link-packs.ts';
import { listPackFiles } from '../git/objects.ts';
import type { Location } from '../machines/location.ts';
import { spareIdOf } from '../records/record.ts';
import type { RunState } from '../records/run-state.ts';

export interface SharedHistory {
  /** Whether the workspace is to share its history. Undefined if it could, and the configuration does not say. */
  isWanted: boolean | undefined;
  /**
   * Links the packs that origin's mirror has now, so call it inside `withMirror`. Returns the alternate's path on the
   * workspace's machine, or undefined if the workspace needs a copy.
   */
  link: () => Promise<string | undefined>;
  /** That path, if packs have been linked there. */
  find: () => Promise<string | undefined>;
  /** Drops this checkout's links, before it is cloned again. */
  clear: () => Promise<void>;
  /** Drops the links of the workspace and its companions, once those have been removed. */
  remove: () => Promise<void>;
}

export function openSharedHistory(
  { home, machine: hostMachine }: { home: Home; machine: Machine },
  { machine, link }: Pick<Location, 'machine' | 'link'>,
  state: RunState,
  isWanted: boolean | undefined,
): SharedHistory {
  const name = state.companion === undefined ? 'workspace' : `companion-${state.companion}`;
  // A launch can take a spare at any time before its checkout.
  const root = () => sharedHistoryOf(home, spareIdOf(state.record) ?? launchName(state.id));
  const onHost = () => join(root(), name);

  async function find(): Promise<string | undefined> {
    if (!(await hostMachine.kindOf(onHost()))) return undefined;
    const path = join(link?.driver.sharedHistoryMount ?? root(), name);
    // A container sees nothing there if its engine is on another machine, or if it is older than the setting.
    return (await listPackFiles(machine, path)).length > 0 ? path : undefined;
  }

  return {
    isWanted,
    find,
    async link() {
      if (!isWanted) return undefined;
      for (const folder of ['..', '.', 'objects', 'objects/pack']) makeReadableFolder(join(onHost(), folder));
      return (await linkPacks(hostMachine, home.mirror(state.request.repo), onHost())) ? find() : undefined;
    },
    clear: () => hostMachine.remove(onHost()),
    async remove() {
      for (const folder of new Set([root(), sharedHistoryOf(home, launchName(state.id))]))
        await hostMachine.remove(folder);
    },
  };
}
