import { join } from 'node:path';
import type { Environment } from '../../system/home.ts';
import { allowListed, inherited, select } from '../environment.ts';
import { READ_ONLY_URL } from '../git/checkout.ts';
import { configSection } from '../git/settings.ts';
import type { Run } from './run.ts';

/** What leads git to the host's configuration, and so to its credential helpers. */
export const HOST_GIT_CONFIG = ['HOME', 'XDG_CONFIG_HOME', 'GIT_CONFIG_GLOBAL'];

/** The environment of a launch's scripts and its agent. A pull request is a stranger's code, and gets no credential. */
export async function childEnvironment(run: Run): Promise<Environment> {
  const { request, machine, record } = run;
  const start = request.pr === undefined ? inherited(machine.env) : await strangersEnvironment(run);
  return {
    ...start,
    PWD: run.workspace,
    ...request.env,
    SLIPWAY_ID: run.id,
    SLIPWAY_WORKSPACE: run.workspace,
    SLIPWAY_HEAD: record.checkout?.head,
    SLIPWAY_BASE: record.checkout?.base.ref,
  };
}

/** What a `prepare` script has on top of that until its gate, so that it can clone. */
export function cloningEnvironment({ request, machine }: Run): Environment {
  if (request.pr === undefined) return {};
  return select(machine.env, (name) => HOST_GIT_CONFIG.includes(name) && !(name in request.env));
}

/** Tools look in HOME for their logins, so a pull request gets one of its own. */
async function strangersEnvironment({ machine, scratch, git, request }: Run): Promise<Environment> {
  const home = join(scratch, 'home');
  const config = join(home, '.gitconfig');
  if (!(await machine.kindOf(config))) {
    const user = await git.user();
    const sections = [
      // An empty helper also drops those of the system's configuration.
      configSection('credential', undefined, { helper: '' }),
      configSection('url', READ_ONLY_URL, { pushInsteadOf: request.repo }),
      user ? configSection('user', undefined, user) : '',
    ];
    await machine.write(config, sections.join(''));
  }
  return { ...allowListed(machine.env), HOME: home, GIT_TERMINAL_PROMPT: '0' };
}
