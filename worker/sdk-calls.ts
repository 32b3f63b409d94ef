import type { SdkCalls } from '../activities/calls.ts';
import { launchHandle } from '../client/launch.ts';
import { requestToRerun } from '../client/rerun.ts';
import { mapErrors, type Session } from '../client/session.ts';
import { findDuplicate } from '../client/start.ts';
import { waitFor } from '../client/wait.ts';
import type { WaitCall } from '../contract/calls.ts';
import { launchRunning } from '../contract/failure.ts';
import type { Result } from '../contract/result.ts';

export function sdkCallsOf(workerSession: Session): SdkCalls {
  return (signal) => {
    const session = { ...workerSession, signal };
    const get = (id: string) => launchHandle(session, id);
    return {
      send: (id, { text, now }, key) => get(id).send(text, { now, key }),
      answer: (id, question, approved) => (approved ? get(id).approve(question) : get(id).deny(question)),
      stop: (id, options) => get(id).stop(options),
      wait: (id, call) => mapErrors(() => wait(session, id, call)),
      rerunRequest: (id, overrides) => mapErrors(() => requestToRerun(session, id, overrides)),
    };
  };
}

async function wait(session: Session, id: string, { runId, request, until }: WaitCall): Promise<Result> {
  // If the id has no launch, the workflow that is running under it is a removal.
  if (request && !(await findDuplicate(session, { ...request, id }))) throw launchRunning(id);
  const launch = launchHandle(session, id, runId === undefined ? undefined : { id, runId, isNew: false });
  const [asking] = until === 'question' ? await waitFor(session, [id], { any: true }) : [];
  return asking ?? (until === 'now' ? launch.status() : launch.result());
}
