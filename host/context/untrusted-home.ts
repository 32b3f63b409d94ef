import { join } from 'node:path';
import { withheldVariables } from '../env/filter.ts';
import { lfsFilter } from '../git/lfs.ts';
import { splitZ } from '../git/paths.ts';
import { configSection } from '../git/settings.ts';
import { userCheckoutOf } from '../records/run-state.ts';
import type { RunContext, WorkspaceTools } from './run-context.ts';

export type UntrustedHomeContext = WorkspaceTools & Pick<RunContext, 'state' | 'report' | 'location' | 'onHost'>;

/** A URL with a transport that does not exist, so that a push fails without reaching any host. */
export const READ_ONLY_URL = 'pull-request-is-read-only::';

/** Tools look for their logins in HOME, so a pull request's code gets a HOME of its own. */
export function untrustedHomeOf({ location, state }: Pick<RunContext, 'location' | 'state'>): string {
  return location.untrustedHome(state.record.workspace?.spare);
}

/** Creates that HOME, with a git configuration that has the user's name and no credential helper. */
export async function ensureUntrustedHome(run: UntrustedHomeContext): Promise<void> {
  const { machine, report } = run;
  const config = join(untrustedHomeOf(run), '.gitconfig');
  if (await machine.kindOf(config)) return;
  const user = await run.onHost.git.user();
  const sections = [
    // An empty helper also turns off the helpers of the system's configuration.
    configSection('credential', undefined, { helper: '' }),
    user ? configSection('user', undefined, user) : '',
    ...(userCheckoutOf(run.state.request) === undefined ? [] : await worktreeSections(run)),
  ];
  await machine.write(config, sections.join(''));
  for (const name of withheldVariables(await machine.env()))
    report.warn(`${name} holds a password, so a pull request's scripts and agent do not get it.`);
}

/**
 * Blocks pushes, and turns on LFS. A clone has both in its own configuration, but a worktree shares the user's, which
 * Slipway does not change.
 */
async function worktreeSections({ git, machine, workspace }: WorkspaceTools): Promise<string[]> {
  const redirect = async (remoteKey: string, rewriteKey: string) => {
    const entries = await git
      .workTree(workspace)
      .tryRun(['config', '-z', '--get-regexp', `^remote\\..*\\.${remoteKey}$`]);
    const urls = splitZ(entries ?? '').map((entry) => entry.replace(/^.*\n/, ''));
    return urls.map((url) => configSection('url', READ_ONLY_URL, { [rewriteKey]: url }));
  };
  const { 'filter.lfs.process': lfs } = await lfsFilter(machine);
  return [
    ...(await redirect('url', 'pushInsteadOf')),
    ...(await redirect('pushurl', 'insteadOf')),
    ...(lfs === undefined ? [] : [configSection('filter', 'lfs', { process: lfs })]),
  ];
}
