/** A host name or an IP address, and a port. In a pattern, the name may start with `*.`, and the port may be absent. */
export interface Host {
  /** In lower case. An IPv6 address is in brackets. */
  name: string;
  port?: number;
}

/** The ports that a pattern without a port allows. */
const WEB_PORTS = [80, 443];
const MAX_HOST_LENGTH = 260;
const HOST = /^(?<wildcard>\*\.)?(?<name>[\p{L}\p{N}_.-]+|\[[\da-f:.]+\])(?::(?<port>\d{1,5}))?$/iu;

/** Parses `name`, `*.name` or either with `:port`. Every spelling of one name or address gives the same result. */
export function parseHost(text: string): Host | undefined {
  const { wildcard = '', name, port } = (text.length <= MAX_HOST_LENGTH ? HOST.exec(text)?.groups : undefined) ?? {};
  if (name === undefined || Number(port) === 0 || Number(port) > 65535) return undefined;
  try {
    const normalName = new URL(`http://${name}`).hostname.replace(/\.$/, '');
    if (normalName.split('.').includes('') || (wildcard && isAddress(normalName))) return undefined;
    return { name: wildcard + normalName, port: port === undefined ? undefined : Number(port) };
  } catch {
    return undefined;
  }
}

/** The host and port that a URL leads to. */
export function hostOfUrl({ hostname, port, protocol }: URL): Required<Host> {
  return { name: hostname.replace(/\.$/, ''), port: Number(port || (protocol === 'https:' ? 443 : 80)) };
}

/** Whether a name, in the form that `parseHost` gives, is an IP address. */
export function isAddress(name: string): boolean {
  return /^\[|^[\d.]+$/.test(name);
}

/** The shortest pattern that allows this host. An address keeps its port, which a private address needs. */
export function formatHost({ name, port }: Host): string {
  return port === undefined || (WEB_PORTS.includes(port) && !isAddress(name)) ? name : `${name}:${port}`;
}

/** Whether one of the patterns allows everything that `host` stands for. `host` may be a pattern too. */
export function isCovered(host: Host, patterns: string[]): boolean {
  return patterns.some((text) => {
    const pattern = parseHost(text);
    if (!pattern) return false;
    const isName = pattern.name.startsWith('*.')
      ? host.name.endsWith(pattern.name.slice(1))
      : host.name === pattern.name;
    const ports = pattern.port === undefined ? WEB_PORTS : [pattern.port];
    return isName && (host.port === undefined ? WEB_PORTS : [host.port]).every((port) => ports.includes(port));
  });
}

/** Removes the brackets around an IPv6 address. */
export function withoutBrackets(name: string): string {
  return name.replace(/^\[|\]$/g, '');
}
