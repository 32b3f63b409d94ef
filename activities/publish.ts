import type { StepCall, StepReport } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import type { Step } from '../host/lifecycle/perform.ts';
import { preparePublish as prepare } from '../host/operations/publish/prepare.ts';
import { publishStep } from '../host/operations/publish/step.ts';
import { reportOrThrow, withHeartbeat } from './activity.ts';

/** Checks that there is somewhere to publish to, and sets the commit status to pending. */
export const preparePublish = (host: Host): Step => ({
  name: 'preparePublish',
  defaultErrorCode: 'PUBLISH_FAILED',
  work: (run) => prepare(host, run),
});

/** Pushes the work of a run that has completed, opens its pull request, posts its review, and sets its status. */
export const publish =
  (host: Host) =>
  (_: StepCall): Promise<StepReport> =>
    withHeartbeat(host, 'PUBLISH_FAILED', async (caller) => {
      const report = reportOrThrow(await publishStep(host, caller));
      // The snapshot step has warned already if the storage is unreachable.
      return { ...report, found: { ...report.found, storage: (await host.storage?.flush(caller.id))?.storage } };
    });
