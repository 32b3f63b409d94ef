import { milliseconds } from '../../contract/duration.ts';
import { withGitConfig } from '../env/git-config.ts';
import { withHelper } from '../credentials/managed.ts';
import { plainTokenOf, withPlainToken } from '../credentials/static-token.ts';
import { isManaged, nameSource } from '../credentials/policy.ts';
import { createGit, type Access, type Git } from '../git/git.ts';
import { isOriginSent, toStandIn, withOrigin } from './relayed-origin.ts';
import type { Run } from './run-context.ts';

/** Git on a run's machine, with the run's ways of reaching a remote. */
export function gitFor(run: Run, onProgress = run.onProgress): Git {
  const { host, machine, signal, failsAs } = run;
  return createGit(machine, {
    ...{ failsAs, signal, onProgress, marker: host.marker },
    stallMs: milliseconds(host.config.timing.gitStall),
    secrets: () => host.secrets(),
    access: (remote) => accessTo(run, remote),
  });
}

async function accessTo(run: Run, remote: string): Promise<Access | undefined> {
  if (remote === run.request.repo && isOriginSent(run)) {
    await withOrigin(run, () => Promise.resolve());
    return { grant: (env) => withGitConfig(env, toStandIn(run)) };
  }
  const plain = plainTokenOf(run);
  if (plain) return { grant: (env) => withPlainToken(env, plain), source: `the variable ${plain.variable}` };
  if (!isManaged(run)) return undefined;
  const kit = await run.kit();
  return { grant: (env) => withHelper(env, kit), source: nameSource(run) };
}
