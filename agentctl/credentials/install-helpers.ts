import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { shellWord } from '../../contract/text.ts';
import { REPAIR_PATH, type CredentialHelperPaths } from '../protocol.ts';

/**
 * The shim execs gh itself, so that no Node process stays between the caller and gh. 4 is gh's exit code for a missing
 * login.
 */
const GH_SHIM = `#!/bin/sh
slipway_settings=$("\${0%/*}/agentctl" gh-settings "$@" </dev/null) || exit 4
eval "$slipway_settings"
exec "$slipway_gh" "$@"
`;

/**
 * Sources the user's own BASH_ENV file, and then repairs PATH. SLIPWAY_IN_BASH_ENV is exported, so that a bash that the
 * user's file starts does not source that file again.
 */
const BASH_ENV = `if [ -z "\${SLIPWAY_IN_BASH_ENV-}" ] && [ -r "\${SLIPWAY_BASH_ENV-}" ]; then
  export SLIPWAY_IN_BASH_ENV=1
  . "$SLIPWAY_BASH_ENV"
  unset SLIPWAY_IN_BASH_ENV
fi
${REPAIR_PATH}
`;

const BASHRC = `if [ -r ~/.bashrc ]; then . ~/.bashrc; fi\n${REPAIR_PATH}\n`;

/** Writes the credential helper, the shims and bash's startup files into agentctl's folder. */
export function installHelpers(folder: string, socket: string): CredentialHelperPaths {
  // A folder on PATH cannot contain a colon, and bash expands $, ` and \ in the value of BASH_ENV.
  if (folder.includes(delimiter) || /[$`\\]/.test(folder)) {
    throw new Error('managed credentials need a SLIPWAY_HOME with none of : $ ` \\ in its path');
  }
  const install = (name: string, text: string | Buffer, mode: number) => {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    // Replace the file atomically, because a shell may be reading the old one.
    writeFileSync(`${path}.new`, text, { mode });
    renameSync(`${path}.new`, path);
    return path;
  };
  // Copy the bundle, because a deployment may replace or remove the installed one during this run.
  const program = join(folder, 'agentctl.cjs');
  if (!existsSync(program)) install('agentctl.cjs', readFileSync(process.argv[1] ?? ''), 0o600);
  const launcher = `#!/bin/sh
# Git calls "store" after each successful login, but this helper stores nothing.
[ "$1 $2" != "git-credential store" ] || exit 0
unset NODE_OPTIONS NODE_EXTRA_CA_CERTS
exec ${[process.execPath, program].map(shellWord).join(' ')} "$@"
`;
  install('shims/agentctl', launcher, 0o700);
  return {
    agentctl: install('agentctl', launcher, 0o700),
    lease: socket,
    shims: dirname(install('shims/gh', GH_SHIM, 0o700)),
    bashEnv: install('bash-env', BASH_ENV, 0o600),
    bashrc: install('bashrc', BASHRC, 0o600),
    ghConfig: join(folder, 'gh'),
  };
}
