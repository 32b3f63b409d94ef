import {
  parseApplyOptions,
  parseGcOptions,
  parsePushOptions,
  parseRemoveOptions,
  parseWarmOptions,
} from '../contract/operations.ts';
import { parseId, parseSpareRequest } from '../contract/parse-request.ts';
import type { Host } from '../host/host.ts';
import { applyLaunch } from '../host/operations/apply/apply.ts';
import { dropSnapshots } from '../host/operations/drop-snapshots.ts';
import { planGc } from '../host/operations/gc.ts';
import { pushLaunch } from '../host/operations/push/push.ts';
import { removeLaunch } from '../host/operations/remove.ts';
import { snapshotLaunch } from '../host/operations/snapshot.ts';
import { withHeartbeat } from './activity.ts';

/** Limits the size of a gc workflow's history. */
const MAX_LISTED_REFS = 2000;

/**
 * The activities of apply, push, remove, warm and gc. Their options can come from any Temporal client, so they are
 * parsed here.
 */
export function operationActivities(host: Host) {
  const { config, jobs, spareFiller } = host;
  return {
    applySnapshot: ({ id, options }: { id: unknown; options: unknown }) =>
      withHeartbeat(host, 'APPLY_FAILED', ({ runId }) =>
        applyLaunch(host, { id: parseId(id), operationId: runId }, parseApplyOptions(options)),
      ),

    pushSnapshot: ({ id, options }: { id: unknown; options: unknown }) =>
      withHeartbeat(host, 'PUSH_FAILED', ({ runId }) =>
        pushLaunch(host, { id: parseId(id), operationId: runId }, parsePushOptions(options)),
      ),

    takeSnapshot: ({ id }: { id: unknown }) =>
      withHeartbeat(host, 'SNAPSHOT_FAILED', ({ runId }) =>
        snapshotLaunch(host, { id: parseId(id), operationId: runId }),
      ),

    removeLaunch: (options: unknown) =>
      withHeartbeat(host, 'CLEANUP_FAILED', ({ id, runId }) =>
        removeLaunch(host, { id: parseId(id), operationId: runId }, parseRemoveOptions(options).force ?? false),
      ),

    fillSpares: ({ request, options }: { request: unknown; options: unknown }) =>
      withHeartbeat(host, 'SETUP_FAILED', ({ runId }) => {
        const [like, { count = config.spares.count }] = [parseSpareRequest(request), parseWarmOptions(options)];
        return jobs.join(`spares ${runId}`, (signal) => spareFiller.fill(like, { count, signal }));
      }),

    planGc: (unparsed: unknown) =>
      withHeartbeat(host, 'CLEANUP_FAILED', async ({ runId }) => {
        const options = parseGcOptions(unparsed);
        return { options, plan: await jobs.join(`gc ${runId}`, (signal) => planGc(host, options, signal)) };
      }),

    dropSnapshots: ({ options, going: removedIds }: { options: unknown; going: string[] }) =>
      withHeartbeat(host, 'CLEANUP_FAILED', async ({ runId }) => {
        const refs = await jobs.join(`gc snapshots ${runId}`, (signal) =>
          dropSnapshots(host, parseGcOptions(options), removedIds, signal),
        );
        return { refs: refs.slice(0, MAX_LISTED_REFS), hasMore: refs.length > MAX_LISTED_REFS };
      }),
  };
}
