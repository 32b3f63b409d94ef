import { expect } from '@jest/globals';
import type { Launch, LaunchFailure } from '../../client/index.ts';
import { git, type Remote } from './git.ts';
import type { Sandbox } from './sandbox.ts';
import { sh, type Draft, type Site } from './site.ts';

/** Runs a shell script as the agent, and expects the launch to complete. */
export async function finished(site: Pick<Site, 'start'>, draft: Draft, script: string) {
  const launch = await site.start({ ...draft, agent: sh(script) });
  const result = await launch.result();
  expect(result.failure).toBeUndefined();
  return { launch, result, branch: `slipway/${launch.id}` };
}

/** Runs a shell script in a finished launch's workspace, and takes a new snapshot. */
export async function edit(launch: Launch, script: string) {
  expect(await launch.exec(sh(script).command)).toMatchObject({ exitCode: 0 });
  return launch.snapshot();
}

/** Expects a delivery to fail with `UNSAFE_WORK`, and returns that failure. */
export async function refusal(delivery: Promise<unknown>): Promise<LaunchFailure> {
  const outcome = await delivery.catch((error: unknown) => error);
  expect(outcome).toMatchObject({ code: 'UNSAFE_WORK' });
  return outcome as LaunchFailure;
}

export function cloneOf(sandbox: Pick<Sandbox, 'path'>, remote: Remote): string {
  const path = sandbox.path('clone');
  git('/', 'clone', '--quiet', remote.path, path);
  return path;
}
