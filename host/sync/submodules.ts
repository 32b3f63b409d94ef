import { toHttpRepository } from '../../contract/forge.ts';
import { submoduleAccess } from '../checkout/submodule-access.ts';
import type { RunContext } from '../context/run-context.ts';
import { withGrants, type GrantBroker } from '../delivery/host-access.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { parseSubmodules } from '../git/listed-submodules.ts';
import { FETCH } from '../git/refspecs.ts';
import { initRepository } from '../git/repository.ts';
import { transferObjects } from '../git/transfer.ts';
import { checkoutOf, submoduleBaseOf } from '../records/run-state.ts';
import type { SnapshotStore } from '../snapshots/store.ts';

/**
 * With managed credentials, fetches a submodule's commit on the worker's host, and copies it to the workspace, whose
 * lease covers submodules only during the first checkout. As there, the base must list the submodule on origin's host.
 */
export async function supplySubmodule(
  broker: GrantBroker,
  run: RunContext,
  store: SnapshotStore,
  { url, commit, folder }: { url: string; commit: string; folder: string },
): Promise<void> {
  const { state } = run;
  const [origin, repository] = [submoduleBaseOf(state), toHttpRepository(url)];
  const folders = await gitFoldersOf(run.machine, folder);
  const isManaged = state.runRecord.credentials === 'managed';
  if (!isManaged || !folders || !repository || repository.host !== toHttpRepository(origin)?.host) return;
  // The agent could have changed the workspace's copy of the base.
  const query = ['config', '-z', '--list', '--blob', `${checkoutOf(state).base.commit}:.gitmodules`];
  const listed = parseSubmodules((await store.onHost.repository.runIgnoringFailure(query)) ?? '', origin);
  if (!listed.some((submodule) => submodule.url === url)) return;

  const options = await submoduleAccess(run, url);
  const access = { supervisorId: `${state.runId}-sync`, grants: [{ repository, rights: 'read' as const }] };
  await withGrants(broker, run, access, async ({ git, machine }) => {
    const gitDir = await machine.makeTemporaryFolder();
    try {
      await initRepository(git, gitDir, commit, { isBare: true });
      await git.bare(gitDir).runRemote(url, [...FETCH, '--', url, commit], options);
      const target = { machine: run.machine, repository: run.git.workTree(folder), gitDir: folders.common };
      await transferObjects({ machine, repository: git.bare(gitDir), gitDir }, target, [commit]);
    } finally {
      await machine.remove(gitDir);
    }
  });
}
