import {
  parseApplyOptions,
  parseGcOptions,
  parsePushOptions,
  parseRemoveOptions,
  parseWarmOptions,
} from '../contract/operations.ts';
import { parseId, parseSpareRequest } from '../contract/parse-request.ts';
import type { Host } from '../host/host.ts';
import { applyLaunch } from '../host/operations/apply.ts';
import { dropSnapshots, planGc } from '../host/operations/gc.ts';
import { pushLaunch } from '../host/operations/push.ts';
import { removeLaunch } from '../host/operations/remove.ts';
import { fillSpares } from '../host/spares/fill.ts';
import { attend } from './activity.ts';

/** The activities of the short workflows. Their options come from any Temporal client, and are checked here. */
export function operationActivities(host: Host) {
  return {
    applySnapshot: ({ id, options }: { id: unknown; options: unknown }) =>
      attend(host, 'APPLY_FAILED', ({ runId }) =>
        applyLaunch(host, { id: parseId(id), operationId: runId }, parseApplyOptions(options)),
      ),

    pushSnapshot: ({ id, options }: { id: unknown; options: unknown }) =>
      attend(host, 'PUSH_FAILED', ({ runId }) =>
        pushLaunch(host, { id: parseId(id), operationId: runId }, parsePushOptions(options)),
      ),

    removeLaunch: (options: unknown) =>
      attend(host, 'CLEANUP_FAILED', ({ id, runId }) =>
        removeLaunch(host, { id: parseId(id), operationId: runId }, parseRemoveOptions(options).force ?? false),
      ),

    fillSpares: ({ request, options }: { request: unknown; options: unknown }) =>
      attend(host, 'SETUP_FAILED', ({ runId }) => {
        const [like, { count = host.config.spares.count }] = [parseSpareRequest(request), parseWarmOptions(options)];
        return host.jobs.join(`spares ${runId}`, (signal) => fillSpares(host, like, { count, signal }));
      }),

    planGc: (unchecked: unknown) =>
      attend(host, 'CLEANUP_FAILED', async ({ runId }) => {
        const options = parseGcOptions(unchecked);
        return { options, plan: await host.jobs.join(`gc ${runId}`, (signal) => planGc(host, options, signal)) };
      }),

    dropSnapshots: ({ options, going }: { options: unknown; going: string[] }) =>
      attend(host, 'CLEANUP_FAILED', async ({ runId }) => {
        const refs = await host.jobs.join(`gc snapshots ${runId}`, (signal) =>
          dropSnapshots(host, parseGcOptions(options), going, signal),
        );
        return { refs: refs.slice(0, 2000), hasMore: refs.length > 2000 };
      }),
  };
}
