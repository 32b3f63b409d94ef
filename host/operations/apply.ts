import { join } from 'node:path';
import { LaunchFailure, toFailure } from '../../contract/failure.ts';
import type { Applied, ApplyOptions } from '../../contract/operations.ts';
import type { Failure } from '../../contract/result.ts';
import { firstFew } from '../../contract/text.ts';
import { readText, writeDurably } from '../../system/files.ts';
import { changedFiles } from '../git/working-tree.ts';
import type { Host } from '../host.ts';
import type { Run } from '../runs/run.ts';
import { capFiles } from '../snapshots/capture.ts';
import { findCheckout, land } from './apply-land.ts';
import { findTarget, planApply, type ApplyPlan } from './apply-plan.ts';
import { verify } from './apply-verify.ts';
import { claimLaunch, noSnapshot, openEndedRun, type Operation } from './claim.ts';

/** Takes a launch's snapshot into a checkout: as one commit, or into its files. On any failure it changes nothing. */
export function applyLaunch(host: Host, operation: Operation, options: ApplyOptions): Promise<Applied> {
  return claimLaunch(host, operation, async (signal) => {
    const run = openEndedRun(host, await host.records.require(operation.id), signal, 'APPLY_FAILED');
    const folder = join(run.scratch, 'operations', operation.operationId);
    const outcome = await once<{ applied: Applied } | { failure: Failure }>(folder, 'outcome', async () => {
      try {
        return { applied: await apply(run, options, operation, folder) };
      } catch (error) {
        signal.throwIfAborted();
        return { failure: toFailure(error, 'APPLY_FAILED') };
      }
    });
    await Promise.all(['git', 'verify'].map((name) => run.machine.remove(join(folder, name))));
    if ('failure' in outcome) throw LaunchFailure.from(outcome.failure);
    return outcome.applied;
  });
}

async function apply(run: Run, options: ApplyOptions, { operationId }: Operation, folder: string): Promise<Applied> {
  const { id, record, host, signal } = run;
  const { snapshot } = record;
  if (!snapshot || record.workspace?.isUnsaved) throw noSnapshot(record);
  const repo = await findTarget(run, options);
  const gitDir = join(folder, 'git');

  const inTurn = async () => {
    const { branch, from, to } = await once<ApplyPlan>(folder, 'plan', async () => {
      await run.machine.remove(gitDir);
      return planApply(run, repo, snapshot, options, gitDir);
    });
    const files = to === undefined ? [] : await changedFiles(run.git.bare(gitDir), from, to);
    if (to !== undefined) {
      const change = { branch, from, to, gitDir };
      if (options.verify !== undefined)
        await verify(run, repo, change, { command: options.verify, folder, operationId });
      // Once files have begun to move, they would look like something in the way.
      const { checkout } = await once(folder, 'checkout', async () => ({
        checkout: await findCheckout(run, repo, change, files),
      }));
      await land(run, repo, change, checkout);
    }
    const commit = branch === undefined ? undefined : (to ?? from);
    await run.update((latest) => (latest.applied ??= []).push({ tree: snapshot.tree, into: repo.path, commit }));
    const warnings = snapshot.omitted
      ? [`The work in ${firstFew(snapshot.omitted)} is not in the snapshot, and was not applied.`]
      : [];
    return { id, into: repo.path, branch, commit: branch === undefined ? undefined : to, ...capFiles(files), warnings };
  };
  return host.repositories(`apply ${repo.common}`, inTurn, signal);
}

/** Does a stage once: a second dispatch, after a crash, reads what the first found. */
async function once<T>(folder: string, stage: string, work: () => Promise<T>): Promise<T> {
  const path = join(folder, `${stage}.json`);
  const saved = await readText(path);
  if (saved !== undefined) return JSON.parse(saved) as T;
  const value = await work();
  await writeDurably(path, JSON.stringify(value));
  return value;
}
