import { join } from 'node:path';
import { withRealRoot, type Home } from '../../system/home.ts';

export type SandboxFolders = ReturnType<typeof foldersOf>;

/** Where a sandbox sees its `link` folder. */
export const LINK_INSIDE = '/run/slipway';
/** Where a sandbox sees the folder with agentctl's bundles. */
export const AGENTCTL_INSIDE = '/run/slipway-agentctl';
/** The forwarder's port. It is above Linux's range for outgoing connections, and each sandbox has its own network. */
export const FORWARDER_PORT = 61080;

/** The folders of one sandbox on the host. Nothing but `files`, `tmp`, `shm` and `link` is visible inside. */
export function foldersOf(home: Pick<Home, 'root' | 'sandboxes'>, id: string) {
  // The sandbox has the same path inside, where the host's symbolic links do not exist.
  const sandboxes = withRealRoot(home, home.sandboxes);
  const state = join(sandboxes, 'state', id);
  return {
    /** The workspace, HOME and agentctl's state. The sandbox controls all of it, so the worker never reads it directly. */
    files: join(sandboxes, 'files', id),
    state,
    tmp: join(state, 'tmp'),
    shm: join(state, 'shm'),
    /** Read-only inside: the pipes to the worker, the proxy's socket, and generated files. */
    link: join(state, 'link'),
    /** Identifies the sandbox's first process, whose end is the end of all the others. */
    identity: join(state, 'init.json'),
    /** Holds the id of the spare that the launch has taken, if any. */
    spareId: join(state, 'spare'),
  };
}

export function filesFolderOf(home: Pick<Home, 'sandboxes'>): string {
  return join(home.sandboxes, 'files');
}

export function proxySocketIn(link: string): string {
  return join(link, 'proxy.sock');
}
