import type { Link } from '../machines/link.ts';
import type { Proxies } from '../proxy/proxies.ts';

/** Ends what a launch keeps in memory while it is in use: its proxy, and the processes of its sandbox. */
export async function restMachine(proxies: Pick<Proxies, 'close'>, link: Pick<Link, 'id' | 'driver'>): Promise<void> {
  const stopping = link.driver.machines?.stop?.(link.id);
  await Promise.all([stopping, link.driver.proxyEntrance && proxies.close(link.id)]);
}
