import { join } from 'node:path';
import { milliseconds } from '../../../contract/duration.ts';
import { LaunchFailure } from '../../../contract/failure.ts';
import type { Environment } from '../../../system/home.ts';
import { reportWait, waitingFor, type Waiter } from '../../../system/waits.ts';
import type { Plan } from '../../delivery/plan.ts';
import type { Scratch } from '../../delivery/scratch.ts';
import type { ConfigEntry } from '../../env/git-config.ts';
import type { Git } from '../../git/git.ts';
import { temporaryCommit } from '../../git/merge.ts';
import { importObjects } from '../../git/objects.ts';
import { createTemporaryCheckout } from '../../git/temporary-checkout.ts';
import { applyFailed } from './failures.ts';

export interface HookOptions {
  /** The user's checkout, whose hooks run. */
  checkout: string;
  branch: string;
  identity: Environment;
  signal: AbortSignal;
  onWait: Waiter['onWait'];
  /** How long each hook may take. */
  timeout: string;
}

const HOOKS_HINT = 'Hooks run in a temporary checkout, which has no ignored files. Without --hooks, none runs.';
/** The checkout's settings that a hook may read, such as its own. The others describe that repository or its files. */
const HOOK_KEYS = /^(?!(?:core|extensions|index|include|includeif|filter|lfs|submodule)\.)/;

/**
 * Runs the hooks that `git commit` runs before it commits, in a temporary checkout that has the change staged. So a
 * hook that fails leaves the user's checkout as it was. Returns the tree and the message as the hooks leave them.
 */
export async function runCommitHooks(
  scratch: Scratch,
  path: string,
  options: HookOptions,
  plan: Plan,
  message: string,
) {
  const { git, machine } = scratch;
  const gitDir = join(path, '.git');
  const [only] = plan.parents.length === 1 ? plan.parents : [];
  const parent = only ?? (await temporaryCommit(scratch.repository, plan.baseTree, plan.parents));
  await createTemporaryCheckout(scratch, path, scratch.gitDir, parent);
  const repository = git.workTree(path);
  await repository.run(['switch', '--quiet', '--force-create', options.branch]);
  await repository.run(['read-tree', '--reset', '-u', plan.tree]);

  const messageFile = join(gitDir, 'COMMIT_EDITMSG');
  await machine.write(messageFile, `${message}\n`);
  const entries = (await git.listSettings(options.checkout))
    .filter(({ key, scope }) => (scope === 'local' || scope === 'worktree') && HOOK_KEYS.test(key))
    .map(({ key, value }): ConfigEntry => [key, value]);
  for (const hook of [['pre-commit'], ['prepare-commit-msg', messageFile, 'message'], ['commit-msg', messageFile]])
    await runHook(git, { cwd: path, configEntries: entries }, options, hook);

  const tree = await repository.run(['write-tree']);
  await importObjects(scratch, [gitDir], [tree, `^${plan.tree}`]);
  const result = { tree, message: (await machine.read(messageFile)) ?? message };
  await machine.remove(path);
  if (result.message.trim() === '') throw applyFailed('The hooks left the commit message empty.', HOOKS_HINT);
  return result;
}

/** Runs `post-commit` in the checkout that got the commit. As in git, its failure is only a warning. */
export async function runPostCommitHook(
  git: Git,
  options: Omit<HookOptions, 'branch' | 'identity'>,
): Promise<string[]> {
  try {
    await runHook(git, { cwd: options.checkout }, options, ['post-commit']);
    return [];
  } catch {
    options.signal.throwIfAborted();
    return ['The post-commit hook failed. The commit was made.'];
  }
}

async function runHook(
  git: Git,
  location: { cwd: string; configEntries?: ConfigEntry[] },
  {
    checkout,
    identity,
    signal,
    onWait,
    timeout,
  }: Omit<HookOptions, 'branch' | 'identity'> & { identity?: Environment },
  [name = '', ...args]: string[],
): Promise<void> {
  const deadline = AbortSignal.timeout(milliseconds(timeout));
  const config = { 'core.hooksPath': await git.hooksFolder(checkout) };
  const options = { config, env: { ...identity, GIT_EDITOR: ':' }, signal: AbortSignal.any([signal, deadline]) };
  try {
    // Git finds the repository from the folder, so that the hook's own git commands get no GIT_DIR.
    const running = git
      .at(location)
      .runWithHostConfig(['hook', 'run', '--ignore-missing', name, '--', ...args], options);
    await reportWait(running, waitingFor(`the ${name} hook`, { onWait }));
  } catch (error) {
    signal.throwIfAborted();
    const problem = deadline.aborted ? `was still running after ${timeout}` : 'failed';
    const output = error instanceof LaunchFailure ? error.output : undefined;
    throw applyFailed(`The ${name} hook ${problem}.`, HOOKS_HINT, output);
  }
}
