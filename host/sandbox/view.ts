// What a sandbox sees of the host's file system. It starts from nothing, because a read-only bind of `/` would still
// let it read every file and connect to every socket.
import { existsSync, lstatSync, readdirSync, readlinkSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { SandboxProfile } from '../../contract/profile.ts';
import type { Environment } from '../../system/home.ts';
import { builtFile } from '../../system/package.ts';
import { AGENTCTL_INSIDE, LINK_INSIDE, type SandboxFolders } from './folders.ts';
import type { Programs } from './programs.ts';

export interface ViewOptions {
  folders: SandboxFolders;
  profile: Pick<SandboxProfile, 'read' | 'write'>;
  programs: Programs;
  /** The worker's environment. */
  env: Environment;
  slipwayHome: string;
  /** The folders of the packages that agentctl loads, by name. */
  agentctlPackages: Record<string, string>;
  /** The folder with the links to the mirror's packs. */
  sharedHistory: string;
  /** The `files` folder of the spare that the launch has taken, if any. */
  spareFiles: string | undefined;
}

/** bubblewrap's arguments for one mount. The last is the path inside. */
type Mount = [string, ...string[]];

const SYSTEM = ['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/libx32', '/nix/store'];
/** The rest of /etc can hold the host's secrets, such as the logins of package managers. */
const ETC =
  /^(?:alternatives|ld\.so\.(?:cache|conf|conf\.d)|localtime|os-release|protocols|services|mime\.types|fonts|terminfo|inputrc|crypto-policies|ca-certificates|java-.*|python3.*|perl)$/;
const CERTIFICATES = ['ssl/certs', 'ssl/cert.pem', 'ssl/openssl.cnf', 'pki/tls/certs', 'pki/ca-trust'];
const CERTIFICATE_VARIABLES = /^(?:SSL_CERT_(?:FILE|DIR)|NODE_EXTRA_CA_CERTS|\w+_CA_BUNDLE|GIT_SSL_CA(?:INFO|PATH))$/;
/** Made for each sandbox, in its `link` folder. */
export const GENERATED_ETC = ['passwd', 'group', 'hosts'] as const;

/** bubblewrap's arguments for every mount but /proc and /dev. */
export function viewArguments(options: ViewOptions): string[] {
  const { folders, profile, programs, env, slipwayHome, agentctlPackages, sharedHistory, spareFiles } = options;
  const expand = (path: string) => join(path.replace(/^~/, () => env.HOME ?? '/nonexistent')).replace(/(?<=.)\/$/, '');
  const [read, write] = [(profile.read ?? []).map(expand), (profile.write ?? []).map(expand)];
  const system = SYSTEM.filter((path) => existsSync(path));
  const etc = [...readdirSync('/etc').filter((name) => ETC.test(name)), ...CERTIFICATES].map((name) => `/etc/${name}`);
  const certificates = Object.entries(env).flatMap(([name, path = '']) =>
    CERTIFICATE_VARIABLES.test(name) && path.startsWith('/') ? [path] : [],
  );

  // The worker's data stays hidden even below a visible folder. Its home does too, unless the profile lists it.
  const masks = [...pathsInside(slipwayHome, [...system, ...read, ...write]), ...pathsInside(env.HOME, system)];
  const visible = [...system, ...read, ...write];
  const isVisible = (path: string) =>
    visible.some((folder) => isWithin(path, folder)) && !masks.some((mask) => isWithin(path, mask));
  const bindOnce = (path: string, source = path): Mount[] => {
    if (isVisible(path) || !existsSync(source)) return [];
    visible.push(path);
    return [['--ro-bind', source, path]];
  };

  const mounts: Mount[] = [
    ...system.map((path): Mount =>
      isLink(path) ? ['--symlink', readlinkSync(path), path] : ['--ro-bind', path, path],
    ),
    ['--bind', folders.tmp, '/tmp'],
    ['--symlink', '../tmp', '/var/tmp'],
    ...read.map((path): Mount => ['--ro-bind', path, path]),
    ...write.map((path): Mount => ['--bind', path, path]),
    ...masks.map((path): Mount => ['--tmpfs', path]),
    ...[...new Set([...etc, ...certificates, ...programs.installations])].sort().flatMap((path) => bindOnce(path)),
    // A link, and not a second bind, so that a program still finds the files beside it.
    ...Object.entries(programs.aliases).flatMap(([path, real]): Mount[] =>
      path === real || isVisible(path) ? [] : [['--symlink', real, path]],
    ),
    ...GENERATED_ETC.flatMap((name): Mount[] =>
      isVisible('/etc') ? [] : [['--symlink', `..${LINK_INSIDE}/${name}`, `/etc/${name}`]],
    ),
    ['--ro-bind', folders.link, LINK_INSIDE],
    ...(['#agentctl', '#bridge', '#forwarder'] as const).map((name): Mount => {
      const file = builtFile(name);
      return ['--ro-bind', file, file.replace(dirname(file), AGENTCTL_INSIDE)];
    }),
    ...Object.entries(agentctlPackages).map(([name, folder]): Mount => [
      '--ro-bind',
      folder,
      join(AGENTCTL_INSIDE, 'node_modules', name),
    ]),
    ['--ro-bind', sharedHistory, sharedHistory],
    ...[folders.files, spareFiles].flatMap((path): Mount[] => (path === undefined ? [] : [['--bind', path, path]])),
  ];
  // A mount hides whatever was mounted below it before, so outer folders come first.
  const depth = (mount: Mount) => (mount.at(-1) ?? '').split('/').filter(Boolean).length;
  // The folders that bubblewrap creates by itself are closed to other users.
  const withParent = (mount: Mount) => ['--dir', dirname(mount.at(-1) ?? ''), ...mount];
  return [
    ...mounts.toSorted((one, other) => depth(one) - depth(other)).flatMap(withParent),
    ...masks.flatMap((path) => ['--remount-ro', path]),
  ];
}

/** The paths under which the sandbox would see `folder`, if these folders of the host were bound. */
function pathsInside(folder: string | undefined, bound: string[]): string[] {
  if (folder === undefined || !existsSync(folder) || SYSTEM.includes(folder)) return [];
  const real = realpathSync(folder);
  const paths = bound.flatMap((path) => {
    const source = existsSync(path) && !(SYSTEM.includes(path) && isLink(path)) ? realpathSync(path) : undefined;
    return source !== undefined && isWithin(real, source) ? [join(path, real.slice(source.length))] : [];
  });
  return [...new Set(paths)];
}

function isWithin(path: string, folder: string): boolean {
  return `${path}/`.startsWith(folder.replace(/\/?$/, '/'));
}

function isLink(path: string): boolean {
  return lstatSync(path).isSymbolicLink();
}
