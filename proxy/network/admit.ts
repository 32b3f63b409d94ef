import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { formatHost, isCovered, parseHost, withoutBrackets, type Host } from '../../contract/hosts.ts';
import type { Policy } from '../protocol.ts';
import { Refusal } from '../refusal.ts';
import { isPrivate } from './addresses.ts';
import { parentProxyFor, type Target } from './outbound.ts';

export type HostLists = Pick<Policy, 'hosts' | 'forgeHosts'>;
export type Resolve = (name: string) => Promise<LookupAddress[]>;

export class HostDenied extends Refusal {
  readonly host: string;
  /** The entries that the list lacks. */
  readonly needs: string[];

  constructor(host: Host, needs: string[], problem: string) {
    const flags = needs.map((entry) => `--allow-host ${entry}`).join(' ');
    super(403, `${formatHost(host)} ${problem}. ${flags} allows it.`);
    this.host = formatHost(host);
    this.needs = needs;
  }
}

/**
 * Checks a host against the lists, and returns it with the only addresses that may be used for it. A name that is not
 * listed is never resolved, because the query itself could carry data out.
 */
export async function admit(
  lists: HostLists,
  host: Required<Host>,
  resolve: Resolve = (name) => lookup(name, { all: true }),
): Promise<Target> {
  requireListed(lists, host);
  const addresses = await resolve(withoutBrackets(host.name)).catch((error: unknown) => {
    // Behind a proxy of its own, a host may not be able to resolve outside names at all.
    if (parentProxyFor(host)) return undefined;
    throw error;
  });
  if (!addresses) return host;
  const allowed = addresses.filter(({ address }) => isAddressAllowed(lists, host, address));
  if (allowed.length > 0) return { ...host, addresses: allowed };
  const literal = literalOf(addresses[0]?.address ?? '', host.port);
  throw new HostDenied(host, [literal], `has the private address ${addresses[0]?.address ?? ''}`);
}

/** Whether a connection that was admitted earlier may stay open under these lists. */
export function isStillAllowed(lists: HostLists, target: Target): boolean {
  const { addresses = [] } = target;
  return isListed(lists, target) && addresses.every(({ address }) => isAddressAllowed(lists, target, address));
}

function requireListed(lists: HostLists, host: Required<Host>): void {
  if (!isListed(lists, host)) throw new HostDenied(host, [formatHost(host)], "is not on the launch's list of hosts");
}

function isListed({ hosts, forgeHosts }: HostLists, host: Host): boolean {
  return isCovered(host, [...hosts, ...forgeHosts]);
}

function isAddressAllowed({ hosts, forgeHosts }: HostLists, host: Required<Host>, address: string): boolean {
  if (!isPrivate(address) || isCovered(host, forgeHosts)) return true;
  const literal = literalOf(address, host.port);
  return hosts.flatMap((text) => parseHost(text) ?? []).some((entry) => formatHost(entry) === literal);
}

function literalOf(address: string, port: number): string {
  const text = `${address.includes(':') ? `[${address}]` : address}:${port}`;
  return formatHost(parseHost(text) ?? { name: text });
}
