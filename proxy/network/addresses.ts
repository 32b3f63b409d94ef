import { BlockList, isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';

/** From IANA's registries of special-purpose addresses. */
const NOT_PUBLIC = [
  // Loopback, and the unspecified address, which leads there too.
  ...['127.0.0.0/8', '0.0.0.0/8', '::/96'],
  // Link-local, where clouds serve their metadata.
  ...['169.254.0.0/16', 'fe80::/10'],
  // Private networks, carrier-grade NAT, protocol assignments and benchmarking.
  ...['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', 'fc00::/7', 'fec0::/10'],
  ...['100.64.0.0/10', '192.0.0.0/24', '198.18.0.0/15'],
  // Multicast and reserved.
  ...['224.0.0.0/3', 'ff00::/8'],
  // These carry an IPv4 address, which may be any of the above. `BlockList` itself handles ::ffff:0:0/96.
  ...['64:ff9b::/96', '64:ff9b:1::/48', '2002::/16', '2001::/32'],
];

/** Whether an IP address is loopback, link-local or private, or one of this host's own. */
export function isPrivate(address: string): boolean {
  const list = new BlockList();
  for (const range of NOT_PUBLIC) {
    const [network = '', prefix] = range.split('/');
    list.addSubnet(network, Number(prefix), familyOf(network));
  }
  for (const own of Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []))
    list.addAddress(own.address, familyOf(own.address));
  return list.check(address, familyOf(address));
}

function familyOf(address: string) {
  return isIPv6(address) ? 'ipv6' : 'ipv4';
}
