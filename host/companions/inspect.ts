import { join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { firstFew } from '../../contract/text.ts';
import { settleAll } from '../../system/promises.ts';
import type { RunContext } from '../context/run-context.ts';
import type { GitTools } from '../git/git.ts';
import { withIsolatedCheckout } from '../git/isolated-checkout.ts';
import { companionsFolderOf } from '../machines/location.ts';
import { readTip } from '../snapshots/history.ts';

type InspectContext = GitTools & Pick<RunContext, 'state' | 'location' | 'signal'>;

export function companionPath({ location }: Pick<RunContext, 'location'>, name: string): string {
  return join(companionsFolderOf(location), name);
}

/** A companion's commit and files. This runs no program that its configuration names. */
export function readCompanion(tools: GitTools, path: string): Promise<{ head: string; tree: string }> {
  return withIsolatedCheckout(tools, path, async ({ head, writeTree }) => ({ head, tree: (await writeTree()).tree }));
}

/** Whether a companion is as Slipway checked it out, apart from ignored files. */
export async function isUnchanged(run: InspectContext, name: string): Promise<boolean> {
  const { start, tree } = run.state.record.companions?.[name] ?? {};
  const found =
    tree === undefined ? undefined : await readCompanion(run, companionPath(run, name)).catch(() => undefined);
  run.signal.throwIfAborted();
  return found !== undefined && found.head === start?.head && found.tree === tree;
}

/** The companions that this run has checked out or found in place. */
function companionsOfRun({ state }: InspectContext): string[] {
  const step = Object.values(state.runRecord.steps).find(({ name }) => name === 'fetchCompanions');
  return step?.outcome && !step.outcome.failure ? Object.keys(state.request.companions ?? {}) : [];
}

/** Fails if a script has moved a companion to another commit. */
export async function requireCompanionHeads(run: InspectContext): Promise<void> {
  const verify = async (name: string) => {
    const expected = run.state.record.companions?.[name]?.start?.head ?? '';
    const actual = await readTip({ ...run, workspace: companionPath(run, name) }).catch(() => undefined);
    run.signal.throwIfAborted();
    if (actual === expected) return;
    const message = `The companion ${name} should be at ${expected}, but is at ${actual ?? 'no commit'}.`;
    throw new LaunchFailure('HEAD_MISMATCH', message, {
      hint: 'Scripts must not commit, reset or switch branches there.',
    });
  };
  await settleAll(companionsOfRun(run).map(verify));
}

export async function warnOfChangedCompanions(run: InspectContext & Pick<RunContext, 'report'>): Promise<void> {
  const names = companionsOfRun(run);
  const areUnchanged = await settleAll(names.map((name) => isUnchanged(run, name)));
  const changed = names.filter((_, index) => !areUnchanged[index]);
  if (changed.length > 0)
    run.report.warn(
      `These companions were changed: ${firstFew(changed)}. No snapshot has those changes, and a resume discards them.`,
    );
}
