import { join } from 'node:path';
import { toHttpRepository } from '../../contract/forge.ts';
import { listBaseSubmodules, submoduleAccess, type SubmoduleContext } from '../checkout/submodule-access.ts';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import { parseSubmodules } from '../git/listed-submodules.ts';
import { FETCH } from '../git/refspecs.ts';
import { initRepository } from '../git/repository.ts';
import type { Gitlink } from '../git/working-tree.ts';
import { submoduleBaseOf } from '../records/run-state.ts';
import { isInLastSnapshot } from '../snapshots/capture.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import { withReadAccess, type GrantBroker } from './host-access.ts';

type SubmoduleRemoteContext = SubmoduleContext & Pick<RunContext, 'onHost' | 'signal' | 'reopen'>;

/**
 * Whether a submodule's remote has a commit, as the worker's host finds by fetching it. The submodule's own
 * remote-tracking refs would not prove that. It is false if the remote cannot be asked.
 */
export async function isAtSubmoduleRemote(
  broker: GrantBroker,
  run: SubmoduleRemoteContext,
  store: SnapshotStore,
  submodule: Gitlink,
): Promise<boolean> {
  if (isInLastSnapshot(run.state, submodule)) return true;
  const origin = submoduleBaseOf(run.state);
  const url = await findUrl(run, store, submodule.path, origin);
  if (url === undefined) return false;
  const options = await submoduleAccess(run, url);
  // As during the checkout, a managed token is only for the submodules that the base lists on origin's host.
  const isListed = (await listBaseSubmodules(run)).includes(url);
  const isGranted = isListed && toHttpRepository(url)?.host === toHttpRepository(origin)?.host;

  const { machine } = run.onHost;
  const folder = await machine.makeTemporaryFolder();
  try {
    await withReadAccess(broker, run, isGranted ? url : undefined, async ({ git }) => {
      await initRepository(git, folder, submodule.commit, { isBare: true });
      await git.bare(folder).runRemote(url, [...FETCH, '--depth=1', '--', url, submodule.commit], options);
    });
    return true;
  } catch {
    run.signal.throwIfAborted();
    return false;
  } finally {
    await machine.remove(folder);
  }
}

/** The URL that the workspace's .gitmodules gives the submodule, which is the one that the delivered work will have. */
async function findUrl({ machine, workspace }: WorkspaceTools, store: SnapshotStore, path: string, origin: string) {
  const file = join(workspace, '.gitmodules');
  if ((await machine.kindOf(file)) !== 'file') return undefined;
  const listing = await store.staging.repository.runIgnoringFailure(['config', '-z', '--list', '--file', file]);
  return parseSubmodules(listing ?? '', origin).find((submodule) => submodule.path === path)?.url;
}
