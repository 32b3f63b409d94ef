// What a clone takes from its `repo`, or warns of, if that is a checkout on the worker's host.
import { join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import type { FullRequest } from '../../contract/request.ts';
import type { Machine } from '../../system/machine.ts';
import { settleAll } from '../../system/promises.ts';
import type { RunContext } from '../context/run-context.ts';
import { findCheckoutRemote } from '../git/checkout-remote.ts';
import { hasUncommittedWork } from '../git/inspect.ts';

/** Records the checkout's own remote, from which the launch gets what the checkout lacks. */
export async function recordOwnRemote({ state, onHost }: Pick<RunContext, 'state' | 'onHost'>): Promise<void> {
  const checkout = await sourceCheckoutOf(onHost.machine, state.request);
  if (checkout === undefined) return;
  const remote = await findCheckoutRemote(onHost.git, checkout);
  await state.update((record) => (record.ownRemote = remote && { ...remote, checkout }));
}

/** Warns if `repo` is a local checkout with uncommitted work, because a clone leaves that work out. */
export async function warnOfUncommittedWork({
  state,
  onHost,
  report,
}: Pick<RunContext, 'state' | 'onHost' | 'report'>) {
  const path = await sourceCheckoutOf(onHost.machine, state.request);
  if (path !== undefined && (await hasUncommittedWork(onHost, path)))
    report.warn(`${path} has uncommitted work, which this launch does not have.`);
}

/** If `repo` is a checkout, the agent's commits in the clone get the identity that they would have in that checkout. */
export async function copyCheckoutIdentity(run: Pick<RunContext, 'state' | 'onHost' | 'git' | 'workspace'>) {
  const { git, machine } = run.onHost;
  const path = await sourceCheckoutOf(machine, run.state.request);
  if (path === undefined) return;
  const [inCheckout, elsewhere] = await settleAll([git.user(path), git.user()]);
  if (!inCheckout || JSON.stringify(inCheckout) === JSON.stringify(elsewhere)) return;
  for (const [key, value] of Object.entries(inCheckout))
    await run.git.workTree(run.workspace).run(['config', `user.${key}`, value]);
}

/** The request's `repo`, if that is a checkout on the worker's host. */
export async function sourceCheckoutOf(machine: Machine, { repo }: Pick<FullRequest, 'repo'>) {
  const path = localPath(repo)?.replace(/\/\.git$/, '');
  return path !== undefined && (await machine.kindOf(join(path, '.git'))) ? path : undefined;
}
