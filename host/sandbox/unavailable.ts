import { realpathSync } from 'node:fs';
import { LaunchFailure } from '../../contract/failure.ts';
import { findPrograms } from '../../system/find-program.ts';
import type { Environment } from '../../system/home.ts';

const OTHER_EXECUTOR = 'use a Docker profile with `proxy: true` and `network: none`';

/** What bubblewrap and its helpers print, and the cure for each. */
const HINTS: [RegExp, string][] = [
  [
    /RTM_NEWADDR|setting up uid map: Permission denied/,
    'AppArmor keeps bubblewrap from using user namespaces, as on Ubuntu 24.04. Install apparmor-profiles, and load its profile with `apparmor_parser --replace /usr/share/apparmor/extra-profiles/bwrap-userns-restrict`.',
  ],
  [
    /namespace|pivot_root|mount proc|make \/ slave/i,
    `The host must allow user namespaces: see the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone. A container forbids them by default. Or ${OTHER_EXECUTOR}.`,
  ],
  [/execvp .*(?:setpriv|prlimit)/, 'Install util-linux.'],
  [/source path/i, "Check `read` and `write` in the executor's profile."],
];

export function sandboxUnavailable(problem: string, hint: string): LaunchFailure {
  return new LaunchFailure('SANDBOX_UNAVAILABLE', `The sandbox cannot be used: ${problem}`, { hint });
}

/** The failure for a sandbox that printed `stderr`, and ended before it was ready. */
export function startFailure(stderr: string): LaunchFailure {
  const [, cure] = HINTS.find(([pattern]) => pattern.test(stderr)) ?? [];
  const fallback =
    "Node must be able to run in it, as an ordinary user. Check the `read` and `limits` of the executor's profile.";
  const line = /^(?:bwrap|setpriv|prlimit): .*/m.exec(stderr)?.[0] ?? stderr.trim().split('\n').at(-1);
  return sandboxUnavailable(line || 'it ended, and gave no reason.', cure ?? fallback);
}

/** The real path of bubblewrap. Throws if this host cannot have a sandbox. */
export function findBubblewrap({ PATH }: Environment, platform = process.platform): string {
  if (platform !== 'linux')
    throw sandboxUnavailable('it needs Linux.', `Run the worker on Linux, or ${OTHER_EXECUTOR}.`);
  const [path] = findPrograms('bwrap', PATH);
  if (path !== undefined) return realpathSync(path);
  const hint = "Install it, for example with `apt-get install bubblewrap`, or from conda-forge's package of that name.";
  throw sandboxUnavailable("bubblewrap (bwrap) is not on the worker's PATH.", hint);
}

export function hasBubblewrap({ PATH }: Environment): boolean {
  return process.platform === 'linux' && findPrograms('bwrap', PATH).length > 0;
}
