import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { shellWord } from '../../contract/text.ts';
import { REPAIR_PATH, type CredentialHelperPaths } from '../protocol.ts';

/** The shim runs gh itself, so that no Node stays between the two. 4 is gh's own status for a missing login. */
const GH = `#!/bin/sh
slipway_settings=$("\${0%/*}/agentctl" gh-settings "$@" </dev/null) || exit 4
eval "$slipway_settings"
exec "$slipway_gh" "$@"
`;

/** The variable is exported, so that a bash which the earlier file starts does not read that file again. */
const BASH_ENV = `if [ -z "\${SLIPWAY_IN_BASH_ENV-}" ] && [ -r "\${SLIPWAY_BASH_ENV-}" ]; then
  export SLIPWAY_IN_BASH_ENV=1
  . "$SLIPWAY_BASH_ENV"
  unset SLIPWAY_IN_BASH_ENV
fi
${REPAIR_PATH}
`;

const BASHRC = `if [ -r ~/.bashrc ]; then . ~/.bashrc; fi\n${REPAIR_PATH}\n`;

/** Writes the helper, the shims and the shell fragments into agentctl's folder. */
export function installKit(folder: string, socket: string): CredentialHelperPaths {
  // PATH cannot hold a folder with a colon in its name, nor BASH_ENV a file whose name the shell would expand.
  if (folder.includes(delimiter) || /[$`\\]/.test(folder)) {
    throw new Error('managed credentials need a SLIPWAY_HOME with none of : $ ` \\ in its path');
  }
  const install = (name: string, text: string | Buffer, mode: number) => {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    // A shell may be reading the old one.
    writeFileSync(`${path}.new`, text, { mode });
    renameSync(`${path}.new`, path);
    return path;
  };
  // A deploy may replace or remove the installed one, while this run goes on.
  const program = join(folder, 'agentctl.cjs');
  if (!existsSync(program)) install('agentctl.cjs', readFileSync(process.argv[1] ?? ''), 0o600);
  const launcher = `#!/bin/sh
# Git reports each success, and there is nothing to store.
[ "$1 $2" != "git-credential store" ] || exit 0
unset NODE_OPTIONS NODE_EXTRA_CA_CERTS
exec ${[process.execPath, program].map(shellWord).join(' ')} "$@"
`;
  install('shims/agentctl', launcher, 0o700);
  return {
    agentctl: install('agentctl', launcher, 0o700),
    lease: socket,
    shims: dirname(install('shims/gh', GH, 0o700)),
    bashEnv: install('bash-env', BASH_ENV, 0o600),
    bashrc: install('bashrc', BASHRC, 0o600),
    ghConfig: join(folder, 'gh'),
  };
}
