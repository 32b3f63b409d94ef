import type { SshProfile } from '../../../contract/profile.ts';
import { socketPath } from '../../../system/connect-agentctl.ts';
import { shortHash } from '../../../system/home.ts';
import { spawnShell, type DriverContext, type ExecutorDriver } from './driver.ts';

/** How many characters ssh appends to the control socket's path while it creates the socket. */
const TEMPORARY_SUFFIX_LENGTH = 17;

const SETTINGS = [
  'BatchMode=yes',
  'ConnectTimeout=20',
  'ServerAliveInterval=15',
  'ControlMaster=auto',
  'ControlPersist=60',
  'RemoteCommand=none',
];

/** Runs launches on one shared machine, using the user's `ssh` command and one multiplexed connection. */
export function sshDriver({ host, options = [] }: SshProfile, context: DriverContext): ExecutorDriver {
  const opening = new Map<string, Promise<unknown>>();

  /** Starts the master connection unless it is up. Concurrent launches share the attempt, or each would start one. */
  function ensureMaster(socket: string, flags: string[]): Promise<unknown> {
    const open = () =>
      context
        .run(['ssh', ...flags, '-O', 'check', '--', host])
        .catch(() => context.run(['ssh', ...flags, '--', host, 'true']));
    const opened = opening.get(socket) ?? open().finally(() => opening.delete(socket));
    opening.set(socket, opened);
    return opened;
  }

  return {
    async shell(_, { isUntrusted }) {
      const sshConfig = await context.run(['ssh', '-G', ...options, '--', host]);
      // A master connection forwards the user's SSH agent for all of its sessions or for none. So untrusted launches
      // get a separate master connection, without forwarding.
      const noAgent = isUntrusted && !/^forwardagent no$/m.test(sshConfig) ? ['-a'] : [];
      const socket = await socketPath(
        shortHash([context.hostId, sshConfig, noAgent].join()),
        context.home.sockets,
        TEMPORARY_SUFFIX_LENGTH,
      );
      // If a setting is given twice, ssh uses the first value.
      const flags = [
        ...['LogLevel=ERROR', ...hostKeyChecks(sshConfig, context.home.knownHosts)].map((setting) => `-o${setting}`),
        ...options,
        ...SETTINGS.map((setting) => `-o${setting}`),
        ...['-S', socket.replaceAll('%', '%%'), '-T', '-x', ...noAgent],
      ];
      await ensureMaster(socket, flags);
      return spawnShell(['ssh', ...flags, '--', host, '/bin/sh'], context.env);
    },
  };
}

/** If the user's configuration accepts unknown host keys, trusts the first key, stores it, and rejects any other. */
function hostKeyChecks(sshConfig: string, knownHosts: string): string[] {
  if (!/^stricthostkeychecking (?:false|no|off|accept-new)$/m.test(sshConfig)) return [];
  const discardsKeys = /^userknownhostsfile (?:\/dev\/null|none)$/m.test(sshConfig);
  const file = `UserKnownHostsFile=${JSON.stringify(knownHosts.replaceAll('%', '%%'))}`;
  return ['StrictHostKeyChecking=accept-new', ...(discardsKeys ? [file] : [])];
}
