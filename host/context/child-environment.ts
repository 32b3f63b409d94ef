import { join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import { isPullRequest } from '../../contract/request.ts';
import type { Environment } from '../../system/home.ts';
import { NO_HELPER, withGitConfig, type ConfigEntry } from '../env/git-config.ts';
import { withHelper, withShims } from '../credentials/managed.ts';
import { ghLogin, plainTokenOf, withPlainToken } from '../credentials/static-token.ts';
import { isManaged, secretsOf } from '../credentials/policy.ts';
import { allowListed, inherited, select, withheld, withoutForgeLogins } from '../env/filter.ts';
import { READ_ONLY_URL } from '../checkout/branch.ts';
import { splitZ } from '../git/git.ts';
import { lfsFilter } from '../git/lfs.ts';
import { configSection, identityEnvironment } from '../git/settings.ts';
import { isHeldAsPullRequest } from '../records/record.ts';
import { spellingsOfOrigin, toStandIn } from './relayed-origin.ts';
import type { Run } from './run-context.ts';

/** What leads git to the host's configuration, and so to its proxy, its certificates and its credential helpers. */
const HOST_GIT_CONFIG = ['HOME', 'XDG_CONFIG_HOME', 'GIT_CONFIG_GLOBAL'];
const HOST_SSH = ['GIT_SSH', 'GIT_SSH_COMMAND', 'GIT_SSH_VARIANT'];

/** A transport that does not exist, so that a push fails with these words, and is not lost in the copy. */
const SENT_URL = 'use-slipway-push-for-this-origin::';

/** The environment of every child of a launch: its scripts, its agent, its commands and its terminals. */
export async function childEnvironment(run: Run): Promise<Environment> {
  const { request, machine, record } = run;
  const own = {
    ...request.env,
    ...secretsOf(run),
    SLIPWAY_ID: run.id,
    SLIPWAY_WORKSPACE: run.workspace,
    SLIPWAY_HEAD: record.checkout?.head,
    SLIPWAY_BASE: record.checkout?.base.ref,
  };
  if (isHeldAsPullRequest(record, request)) {
    const env = { ...(await strangersEnvironment(run)), ...own };
    // A worktree has the user's repository's own settings, which only these outrank.
    return request.executor === 'worktree' ? withGitConfig(env, [NO_HELPER]) : withSentOrigin(run, env);
  }
  const start = { ...inherited(await machine.env()), ...(await missingIdentity(run)) };
  const plain = plainTokenOf(run);
  if (plain) return { ...withPlainToken({ ...start, ...own }, plain), ...ghLogin(plain), ...own };
  if (!isManaged(run)) return withSentOrigin(run, { ...start, ...own });
  const kit = await run.kit();
  return withShims(withHelper({ ...withoutForgeLogins(start), ...own }, kit), kit);
}

/** A path on the worker's host means nothing on a remote machine. Git there reads the copy that was sent. */
function withSentOrigin(run: Run, env: Environment): Environment {
  const { place, request } = run;
  if (!place.link || localPath(request.repo) === undefined) return env;
  const noPush = spellingsOfOrigin(run).map((url): ConfigEntry => [`url.${SENT_URL}.pushInsteadOf`, url]);
  return withGitConfig(env, [...toStandIn(run), ...noPush]);
}

/** On a remote machine whose git knows nobody, commits are made as the worker's user. */
async function missingIdentity({ place, git, onHost }: Run): Promise<Environment> {
  const user = place.link && !(await git.user()) ? await onHost.git.user() : undefined;
  return user ? identityEnvironment(user) : {};
}

/** What a `prepare` script has instead until its gate, so that it can clone. A child can read all of it later. */
export async function cloningEnvironment(run: Run): Promise<Environment> {
  const { request, machine } = run;
  const env = await childEnvironment(run);
  if (!isPullRequest(request)) return env;
  const names = isManaged(run) ? HOST_GIT_CONFIG : [...HOST_GIT_CONFIG, ...HOST_SSH];
  const cloning = { ...env, ...select(await machine.env(), (name) => names.includes(name) && !(name in request.env)) };
  return isManaged(run) ? withHelper(cloning, await run.kit()) : cloning;
}

/** Tools look in HOME for their logins, so a pull request gets one of its own. A spare's has what its script put there. */
export function strangersHome({ host, record, scratch }: Run): string {
  const spare = record.workspace?.spare;
  return join(spare === undefined ? scratch : host.home.launch(spare), 'home');
}

export async function ensureStrangersHome(run: Run): Promise<void> {
  const { machine } = run;
  const config = join(strangersHome(run), '.gitconfig');
  if (await machine.kindOf(config)) return;
  await machine.write(config, await strangersGitConfig(run));
  for (const name of withheld(await machine.env()))
    run.warn(`${name} holds a password, so a pull request's scripts and agent do not get it.`);
}

async function strangersEnvironment(run: Run): Promise<Environment> {
  await ensureStrangersHome(run);
  return { ...allowListed(await run.machine.env()), HOME: strangersHome(run), GIT_TERMINAL_PROMPT: '0' };
}

async function strangersGitConfig({ machine, git, onHost, request, workspace }: Run): Promise<string> {
  const user = await onHost.git.user();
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
