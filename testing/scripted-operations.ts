import { withHeartbeat } from '../activities/activity.ts';
import type { Activities } from '../activities/index.ts';
import { timingOf } from '../activities/pick-host.ts';
import { launchRunning, type FailureCode } from '../contract/failure.ts';
import { parseApplyOptions, parsePublishOptions, parsePushOptions, parseRemoval } from '../contract/operations.ts';
import { parseId } from '../contract/parse-request.ts';
import { hasEnded } from '../contract/steps.ts';
import type { OperationCall, Script } from './script.ts';
import { madeUpCommit, madeUpSnapshot, requireLaunch, type ScriptedLaunch } from './scripted-launch.ts';
import { madeUpPublication, SCRIPTED_HOST, type ScriptedHost } from './scripted-steps.ts';

type OperationActivities = Pick<
  Activities,
  | 'findHost'
  | 'applySnapshot'
  | 'pushSnapshot'
  | 'publishAgain'
  | 'takeSnapshot'
  | 'removeLaunch'
  | 'stopOperation'
  | 'interruptClosing'
>;

/** The activities of the operations on a finished launch. Their options are validated as a host validates them. */
export function scriptedOperations(host: ScriptedHost): OperationActivities {
  const { launches, script, calls } = host;

  function perform<Options extends object, Answer>(
    name: keyof NonNullable<Script['operations']>,
    code: FailureCode,
    read: (workflowId: string) => { id: unknown; options: Options },
    madeUp: (launch: ScriptedLaunch, options: Options) => Answer,
  ) {
    return withHeartbeat(host, code, async ({ id: workflowId }) => {
      const { id: given, options } = read(workflowId);
      const id = parseId(given);
      const launch = requireLaunch(launches, id);
      if (!hasEnded(launch.result)) throw launchRunning(id);
      calls.push({ id, kind: 'operation', name });
      const scripted = await script.operations?.[name]?.({ id, options } as OperationCall);
      return { id, warnings: [], ...madeUp(launch, options), ...(scripted as object | undefined) };
    });
  }

  return {
    findHost: () => Promise.resolve({ hostId: SCRIPTED_HOST.hostId, ...timingOf(host.config) }),
    applySnapshot: ({ id, options }) =>
      perform(
        'apply',
        'APPLY_FAILED',
        () => ({ id, options: parseApplyOptions(options) }),
        (launch, { into, onto }) => ({
          into: into ?? '/scripted',
          branch: onto ?? launch.checkout?.base?.branch,
          ...deliveryOf(launch),
        }),
      ),
    pushSnapshot: ({ id, options }) =>
      perform(
        'push',
        'PUSH_FAILED',
        () => ({ id, options: parsePushOptions(options) }),
        (launch, { branch, openPr }) => ({
          remote: launch.request.repo,
          branch: branch ?? launch.checkout?.branch ?? '',
          ...deliveryOf(launch),
          ...(openPr && { pullRequest: { number: 1, url: `${launch.request.repo}/pull/1`, isNew: true } }),
        }),
      ),
    publishAgain: ({ id, options }) =>
      perform(
        'publish',
        'PUBLISH_FAILED',
        () => ({ id, options: parsePublishOptions(options) }),
        (launch) => ({
          published: madeUpPublication(launch),
        }),
      ),
    takeSnapshot: ({ id }) =>
      perform(
        'snapshot',
        'SNAPSHOT_FAILED',
        () => ({ id, options: {} }),
        (launch) => ({
          snapshot: launch.snapshot ?? madeUpSnapshot(launch),
          hasChanged: false,
        }),
      ),
    removeLaunch: (options) =>
      perform(
        'remove',
        'CLEANUP_FAILED',
        (id) => ({ id, options: parseRemoval(options) }),
        ({ result }) => ({
          removed: launches.delete(result.id),
          branchKept: false,
        }),
      ),
    stopOperation: () => Promise.resolve(true),
    interruptClosing: () => Promise.resolve(),
  };
}

function deliveryOf({ result, run, snapshot }: ScriptedLaunch) {
  const { files = [], fileCount = 0 } = snapshot ?? {};
  return { commit: madeUpCommit('delivered', result.id, run), files, fileCount };
}
