import type { SshProfile } from '../../../contract/profile.ts';
import { socketPath } from '../../../system/connect-agentctl.ts';
import { shortHash } from '../../../system/home.ts';
import { spawnShell, type DriverContext, type ExecutorDriver } from './driver.ts';

/** ssh adds this much to the name while it makes its socket. */
const TEMPORARY_SUFFIX = 17;

const SETTINGS = [
  'BatchMode=yes',
  'ConnectTimeout=20',
  'ServerAliveInterval=15',
  'ControlMaster=auto',
  'ControlPersist=60',
  'RemoteCommand=none',
];

/** A machine that launches share, through the user's own `ssh`, and over one connection. */
export function sshDriver({ host, options = [] }: SshProfile, context: DriverContext): ExecutorDriver {
  const opening = new Map<string, Promise<unknown>>();

  /** Launches that each found no shared connection would each make one. */
  function share(socket: string, flags: string[]): Promise<unknown> {
    const open = () =>
      context
        .run(['ssh', ...flags, '-O', 'check', '--', host])
        .catch(() => context.run(['ssh', ...flags, '--', host, 'true']));
    const opened = opening.get(socket) ?? open().finally(() => opening.delete(socket));
    opening.set(socket, opened);
    return opened;
  }

  return {
    async shell(_, { isUntrusted: isForStranger }) {
      const own = await context.run(['ssh', '-G', ...options, '--', host]);
      // A shared connection forwards the user's SSH agent for all of its sessions, or for none.
      const noAgent = isForStranger && !/^forwardagent no$/m.test(own) ? ['-a'] : [];
      const socket = await socketPath(
        shortHash([context.hostId, own, noAgent].join()),
        context.home.sockets,
        TEMPORARY_SUFFIX,
      );
      // Of two values for a setting, ssh takes the first.
      const flags = [
        ...['LogLevel=ERROR', ...hostKeyChecks(own, context.home.knownHosts)].map((setting) => `-o${setting}`),
        ...options,
        ...SETTINGS.map((setting) => `-o${setting}`),
        ...['-S', socket.replaceAll('%', '%%'), '-T', '-x', ...noAgent],
      ];
      await share(socket, flags);
      return spawnShell(['ssh', ...flags, '--', host, '/bin/sh'], context.env);
    },
  };
}

/** Where the user's own settings would take any key, the first one is taken and kept, and no other. */
function hostKeyChecks(own: string, knownHosts: string): string[] {
  if (!/^stricthostkeychecking (?:false|no|off|accept-new)$/m.test(own)) return [];
  const forgets = /^userknownhostsfile (?:\/dev\/null|none)$/m.test(own);
  const file = `UserKnownHostsFile=${JSON.stringify(knownHosts.replaceAll('%', '%%'))}`;
  return ['StrictHostKeyChecking=accept-new', ...(forgets ? [file] : [])];
}
