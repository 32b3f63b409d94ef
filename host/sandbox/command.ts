// The command line that starts a sandbox.
import type { SandboxProfile } from '../../contract/profile.ts';
import { bytes } from '../../contract/size.ts';
import type { Environment } from '../../system/home.ts';
import { AGENTCTL_INSIDE, FORWARDER_PORT, LINK_INSIDE, proxySocketIn, type SandboxFolders } from './folders.ts';
import { isWorkerRoot, type User } from './user.ts';

export interface CommandOptions {
  bubblewrap: string;
  /** The arguments from `viewArguments`. */
  view: string[];
  folders: SandboxFolders;
  user: User;
  limits: SandboxProfile['limits'];
  /** The environment inside. */
  env: Environment;
}

/** bubblewrap writes the pid of the sandbox's first process to this descriptor. */
export const INFO_DESCRIPTOR = 3;
/** The line with which the sandbox says that it can open shells. */
export const STARTED = 'started';
/** The file in the `link` folder that holds `START_SCRIPT`. */
export const START_FILE = 'start.sh';
const DEFAULT_MAX_PROCESSES = 4096;

/**
 * The sandbox's main process. It waits until the worker has recorded its pid, so that no sandbox runs unknown. It then
 * starts the forwarder, and a shell for each name that arrives on the control pipe. It ends when the forwarder does.
 */
export const START_SCRIPT = `
read -r go || exit 1
exec 4<>${LINK_INSIDE}/control
echo ${STARTED}
(unset NODE_EXTRA_CA_CERTS; node ${AGENTCTL_INSIDE}/forwarder.cjs ${FORWARDER_PORT} ${proxySocketIn(LINK_INSIDE)} 4<&-; echo >&4) &
exec </dev/null >/dev/null 2>&1
while read -r name <&4 && [ -n "$name" ]; do
  pipe=${LINK_INSIDE}/$name
  (exec /bin/sh 4<&- 2>"$pipe.err" >"$pipe.out" <"$pipe.in" &)
done`;

export function sandboxCommand(options: CommandOptions): [string, ...string[]] {
  const { bubblewrap, view, folders, user, limits = {}, env } = options;
  const isolate = (shm: string) => [
    // `--unshare-all` only tries to create a user namespace.
    ...['--unshare-all', '--unshare-user', '--new-session', '--hostname', 'sandbox'],
    ...['--proc', '/proc', '--dev', '/dev', '--bind', shm, '/dev/shm'],
    // Both are in memory, and would otherwise be writable.
    ...['--remount-ro', '/dev', '--remount-ro', '/'],
    ...['--chdir', '/', '--info-fd', String(INFO_DESCRIPTOR)],
    ...Object.entries(env).flatMap(([name, value = '']) => ['--setenv', name, value]),
    // Set inside the user namespace, the limit on processes counts this sandbox alone.
    ...['--', 'prlimit', ...limitArguments(limits), '--', '/bin/sh', `${LINK_INSIDE}/${START_FILE}`],
  ];
  if (!isWorkerRoot()) return [bubblewrap, ...view, ...isolate(folders.shm)];
  // Only root can reach sources below its own home, so a first bubblewrap makes the mounts. A second one, which runs
  // as the ordinary user, makes the namespaces.
  return [
    bubblewrap,
    ...[...view, '--bind', '/proc', '/proc', '--dev', '/dev', '--bind', folders.shm, '/dev/shm', '--'],
    ...['setpriv', `--reuid=${user.uid}`, `--regid=${user.gid}`, '--clear-groups', '--'],
    ...[bubblewrap, '--bind', '/', '/', ...isolate('/dev/shm')],
  ];
}

function limitArguments(limits: NonNullable<SandboxProfile['limits']>): string[] {
  const { processes = DEFAULT_MAX_PROCESSES, openFiles, fileSize, memory } = limits;
  // The limit on address space is not used for memory, because Node reserves far more of it than it uses.
  const values = {
    nproc: processes,
    nofile: openFiles,
    fsize: fileSize && bytes(fileSize),
    data: memory && bytes(memory),
  };
  return Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${value}`));
}
