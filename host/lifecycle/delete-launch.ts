import type { Home } from '../../system/home.ts';
import { launchName } from '../../system/launch-name.ts';
import type { Machine } from '../../system/machine.ts';
import type { Links } from '../machines/links.ts';
import type { Processes } from '../processes/processes.ts';
import type { Proxies } from '../proxy/proxies.ts';
import type { RecordStore } from '../records/store.ts';

export interface DeleteDependencies {
  home: Home;
  /** The worker's host. */
  machine: Machine;
  records: Pick<RecordStore, 'load'>;
  links: Pick<Links, 'close'>;
  processes: Pick<Processes, 'stopFollowing'>;
  proxies: Pick<Proxies, 'close'>;
}

/** Ends what the worker holds of a launch, and deletes its record, its log and the rest of its folder. */
export async function deleteLaunchFolder(dependencies: DeleteDependencies, id: string): Promise<void> {
  const { home, machine, records, links, processes, proxies } = dependencies;
  links.close(launchName(id));
  await proxies.close(launchName(id));
  await processes.stopFollowing(id);
  // The record is removed first, so that a crash here cannot leave a launch with half of its files.
  await machine.remove(home.record(id));
  await machine.remove(home.launch(id));
  await records.load(id);
}
