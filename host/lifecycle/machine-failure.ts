import type { Failure } from '../../contract/result.ts';
import type { RunContext } from '../context/run-context.ts';
import { countMemoryKills } from '../machines/memory-kills.ts';

/** The failures that a killed process can cause. */
const PROCESS_FAILURE = /^(?:SETUP|AGENT|CLONE|CHECKOUT)_FAILED$|^PROCESS_LOST$/;

/**
 * Rewrites a step's failure if its real cause is that the remote machine was recreated or ran out of memory in this
 * run.
 */
export async function addMachineCause(run: Pick<RunContext, 'state' | 'location' | 'signal'>, failure: Failure) {
  const { runRecord, request } = run.state;
  const { link } = run.location;
  if (!link || !PROCESS_FAILURE.test(failure.code)) return failure;
  const runStartedAt = Object.values(runRecord.steps)[0]?.startedAt ?? 0;
  const isLost = failure.code === 'PROCESS_LOST';
  if (isLost && link.recreated.at >= runStartedAt) {
    const message = `The launch's machine ${link.recreated.after}. Its workspace is on a volume, and was kept.`;
    return { ...failure, message };
  }
  // A machine that restarted has a new kill counter, so its driver is asked instead.
  const machine = isLost ? await link.driver.machines?.ensureRunning(link.id).catch(() => undefined) : undefined;
  const hasRestarted = Math.max(link.outOfMemoryAt, machine?.outOfMemoryAt ?? 0) >= runStartedAt;
  if (!hasRestarted && (await countMemoryKills(link, run.signal)) <= (runRecord.memoryKills ?? 0)) return failure;
  const effect = hasRestarted
    ? 'all of its processes were killed. No file of the workspace is lost.'
    : `a process was killed. ${failure.message}`;
  return {
    ...failure,
    code: 'OUT_OF_MEMORY',
    message: `The launch's machine ran out of memory, and ${effect}`,
    hint: `Raise the limit in executors.${request.executor}. An existing container or pod keeps the old limit: delete it, and a resume recreates it from the snapshot.`,
  } satisfies Failure;
}
