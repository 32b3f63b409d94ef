import { join } from 'node:path';
import { markWorkspace, type Run } from '../context/run-context.ts';

/** Leaves the workspace of a clone an empty folder. */
export async function emptyClone(run: Run): Promise<void> {
  const { machine, workspace, record, own } = run;
  // An earlier run left this for someone to look at, and they may have added to it.
  if (!own.plan && record.runs.length > 1 && (await machine.list(workspace))?.length) {
    const aside = join(run.scratch, `workspace-before-run-${record.runs.length}`);
    await machine.move(workspace, aside);
    run.warn(`The unfinished workspace of the last run was moved to ${aside}.`);
  }
  if (record.workspace?.spareHead) await markWorkspace(run, { warmed: undefined, spareHead: undefined });
  await machine.remove(workspace);
  await machine.makeFolder(workspace);
}
