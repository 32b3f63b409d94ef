import { toFailure, type FailureCode } from '../contract/failure.ts';
import {
  parseApplyOptions,
  parseGcOptions,
  parsePublishOptions,
  parsePushOptions,
  parseRemoval,
  parseWarmOptions,
  type Collected,
  type GcOptions,
} from '../contract/operations.ts';
import { parseId, parseSpareRequest } from '../contract/parse-request.ts';
import { parseDiskOptions, parseUsageOptions } from '../contract/usage.ts';
import type { Host } from '../host/host.ts';
import { applyLaunch } from '../host/operations/apply/apply.ts';
import { measureDisk } from '../host/operations/disk-usage.ts';
import { dropSnapshots } from '../host/operations/drop-snapshots.ts';
import { planGc } from '../host/operations/gc.ts';
import { publishLaunch } from '../host/operations/publish/publish.ts';
import { pushLaunch } from '../host/operations/push/push.ts';
import { removeLaunch } from '../host/operations/remove.ts';
import { snapshotLaunch } from '../host/operations/snapshot.ts';
import type { Operation } from '../host/operations/shared/launch-lock.ts';
import { stopOperation } from '../host/operations/shared/stop.ts';
import { warmSpares } from '../host/operations/warm.ts';
import { JOB_PREFIX } from '../host/runtime/jobs.ts';
import { reportUsage } from '../host/usage/report.ts';
import { withHeartbeat } from './activity.ts';
import type { Fleet } from './fleet.ts';
import { withGoneHosts, withStoredSnapshots } from './gc-storage.ts';
import { fetchForOperation } from './storage.ts';

export interface GcPlan {
  options: GcOptions;
  plan: Collected;
  /** The argument for each `remove` workflow. A host of the first release returns none, and would refuse it. */
  removeOptions?: object;
}

/** Limits the size of a gc workflow's history. */
const MAX_LISTED_REFS = 2000;
const MAX_LISTED_STORES = 100;

/**
 * The activities of the workflows that run no agent. Their options can come from any Temporal client, so they are
 * parsed here.
 */
export function operationActivities(host: Host, fleet: Fleet) {
  const { jobs, waits, closer } = host;
  const asJob = <T>(runId: string, work: (signal: AbortSignal) => Promise<T>) =>
    jobs.join(JOB_PREFIX.operation + runId, work);
  const onLaunch = <T>(id: unknown, defaultErrorCode: FailureCode, work: (operation: Operation) => Promise<T>) =>
    withHeartbeat(host, defaultErrorCode, async ({ runId }) => {
      await fetchForOperation(host, fleet, parseId(id), runId);
      return work({ id: parseId(id), operationId: runId });
    });
  return {
    fetchLaunch: ({ id }: { id: unknown }) => onLaunch(id, 'STORAGE_UNREADABLE', () => Promise.resolve()),

    applySnapshot: ({ id, options }: { id: unknown; options: unknown }) =>
      onLaunch(id, 'APPLY_FAILED', (operation) => applyLaunch(host, operation, parseApplyOptions(options))),

    pushSnapshot: ({ id, options }: { id: unknown; options: unknown }) =>
      onLaunch(id, 'PUSH_FAILED', (operation) => pushLaunch(host, operation, parsePushOptions(options))),

    publishAgain: ({ id, options }: { id: unknown; options: unknown }) =>
      onLaunch(id, 'PUBLISH_FAILED', (operation) => publishLaunch(host, operation, parsePublishOptions(options))),

    takeSnapshot: ({ id }: { id: unknown }) =>
      onLaunch(id, 'SNAPSHOT_FAILED', (operation) => snapshotLaunch(host, operation)),

    removeLaunch: (unparsed: unknown) =>
      withHeartbeat(host, 'CLEANUP_FAILED', async ({ id, runId }) => {
        const options = parseRemoval(unparsed);
        await fetchForOperation(host, fleet, parseId(id), runId).catch((error: unknown) => {
          // A launch that cannot be read can still be removed.
          if (!options.force || !toFailure(error).code.endsWith('_UNREADABLE')) throw error;
        });
        return removeLaunch(host, { id, operationId: runId }, options);
      }),

    fillSpares: ({ request, options }: { request: unknown; options: unknown }) =>
      withHeartbeat(host, 'SETUP_FAILED', ({ runId }) => {
        const [like, { count }] = [parseSpareRequest(request), parseWarmOptions(options)];
        return asJob(runId, (signal) => warmSpares(host, like, { count, signal, onWait: waits.reporterFor(runId) }));
      }),

    planGc: (unparsed: unknown): Promise<GcPlan> =>
      withHeartbeat(host, 'CLEANUP_FAILED', async ({ runId }) => {
        const options = parseGcOptions(unparsed);
        const plan = await asJob(runId, async (signal) =>
          withGoneHosts(host, fleet, await planGc(host, options, { signal, workflowRunId: runId }), {
            options,
            signal,
          }),
        );
        return { options, plan, removeOptions: { gc: options } };
      }),

    dropSnapshots: ({ options, going: removedIds }: { options: unknown; going: string[] }) =>
      withHeartbeat(host, 'CLEANUP_FAILED', async ({ runId }) => {
        const { refs, kept } = await asJob(runId, async (signal) => {
          const gc = { options: parseGcOptions(options), removedIds, signal };
          return withStoredSnapshots(host, fleet, await dropSnapshots(host, gc.options, removedIds, signal), gc);
        });
        return {
          refs: refs.slice(0, MAX_LISTED_REFS),
          hasMore: refs.length > MAX_LISTED_REFS,
          ...(kept.length > 0 && { kept: kept.slice(0, MAX_LISTED_STORES) }),
        };
      }),

    addUpUsage: (options: unknown) =>
      withHeartbeat(host, 'INTERNAL_ERROR', ({ runId }) =>
        asJob(runId, (signal) => reportUsage(host, parseUsageOptions(options), signal)),
      ),

    measureDisk: (options: unknown) =>
      withHeartbeat(host, 'INTERNAL_ERROR', ({ runId }) =>
        asJob(runId, (signal) => measureDisk(host, parseDiskOptions(options), { signal, workflowRunId: runId })),
      ),

    /** Ends the work of the calling workflow, which was cancelled. Returns false if that work must finish instead. */
    stopOperation: ({ id }: { id: unknown }) =>
      withHeartbeat(host, 'CLEANUP_FAILED', ({ id: workflowId, runId }) =>
        stopOperation(host, {
          id: id === undefined ? id : parseId(id),
          operationId: runId,
          isRemoval: workflowId === id,
        }),
      ),

    interruptClosing: ({ id }: { id: unknown }) =>
      withHeartbeat(host, 'CLEANUP_FAILED', () => closer.interrupt(parseId(id))),
  };
}
