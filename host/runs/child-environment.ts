import { join } from 'node:path';
import type { Environment } from '../../system/home.ts';
import { allowListed, inherited, select, withheld } from '../environment.ts';
import { READ_ONLY_URL } from '../git/checkout.ts';
import { splitZ } from '../git/git.ts';
import { lfsFilter } from '../git/lfs.ts';
import { configSection } from '../git/settings.ts';
import type { Run } from './run.ts';

/** What leads git to the host's configuration, and so to its credential helpers and its way of calling ssh. */
const HOST_GIT_CONFIG = [
  'HOME',
  'XDG_CONFIG_HOME',
  'GIT_CONFIG_GLOBAL',
  'GIT_SSH',
  'GIT_SSH_COMMAND',
  'GIT_SSH_VARIANT',
];

/** The environment of a launch's scripts and its agent. A pull request is a stranger's code, and gets no credential. */
export async function childEnvironment(run: Run): Promise<Environment> {
  const { request, machine, record } = run;
  const start = request.pr === undefined ? inherited(machine.env) : await strangersEnvironment(run);
  return {
    ...start,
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
async function strangersEnvironment(run: Run): Promise<Environment> {
  const { machine, scratch, request } = run;
  const home = join(scratch, 'home');
  const config = join(home, '.gitconfig');
  if (!(await machine.kindOf(config))) {
    await machine.write(config, await strangersGitConfig(run));
    for (const name of withheld(machine.env))
      run.warn(`${name} holds a password, so a pull request's scripts and agent do not get it.`);
  }
  // A worktree has the user's repository's own settings, which only these outrank.
  const noHelper = { GIT_CONFIG_COUNT: '1', GIT_CONFIG_KEY_0: 'credential.helper', GIT_CONFIG_VALUE_0: '' };
  return {
    ...allowListed(machine.env),
    HOME: home,
    GIT_TERMINAL_PROMPT: '0',
    ...(request.executor === 'worktree' && noHelper),
  };
}

async function strangersGitConfig({ machine, git, request, workspace }: Run): Promise<string> {
  const user = await git.user();
  const sections = [
    // An empty helper also drops those of the system's configuration.
    configSection('credential', undefined, { helper: '' }),
    user ? configSection('user', undefined, user) : '',
  ];
  if (request.executor === 'worktree') {
    // A clone of Slipway's own has this in its configuration. A worktree's is the user's, and stays as it is.
    const addresses = async (key: string) =>
      (await git.checkout(workspace).ask(['config', '-z', '--get-regexp', `^remote\\..*\\.${key}$`])) ?? '';
    const [urls, pushUrls] = [await addresses('url'), await addresses('pushurl')].map((list) =>
      splitZ(list).map((entry) => entry.replace(/^.*\n/, '')),
    );
    const rewrite = (key: string) => (address: string) => configSection('url', READ_ONLY_URL, { [key]: address });
    sections.push(...(urls ?? []).map(rewrite('pushInsteadOf')), ...(pushUrls ?? []).map(rewrite('insteadOf')));
    const { 'filter.lfs.process': lfs } = await lfsFilter(machine);
    if (lfs !== undefined) sections.push(configSection('filter', 'lfs', { process: lfs }));
  }
  return sections.join('');
}
