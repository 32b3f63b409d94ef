import type { SshProfile } from '../../contract/profile.ts';
import { shortHash } from '../../system/home.ts';
import { socketPath } from '../../system/reach-agentctl.ts';
import { shellThrough, type Carrier, type Harbour } from './carrier.ts';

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
export function ssh({ host, options = [] }: SshProfile, harbour: Harbour): Carrier {
  return {
    async shell(_, { isForStranger }) {
      const own = await harbour.run(['ssh', '-G', ...options, '--', host]);
      // Of two values for a setting, ssh takes the first.
      const checking = /^stricthostkeychecking (?:false|no|off)$/m.test(own)
        ? ['-oStrictHostKeyChecking=accept-new']
        : [];
      const socket = await socketPath(shortHash(harbour.hostId + own), harbour.sockets, TEMPORARY_SUFFIX);
      const flags = [
        ...checking,
        ...options,
        ...SETTINGS.map((setting) => `-o${setting}`),
        ...['-S', socket.replaceAll('%', '%%'), '-T', '-x'],
        ...(isForStranger ? ['-a'] : []),
      ];
      return shellThrough(['ssh', ...flags, '--', host, '/bin/sh'], harbour.env);
    },
  };
}
