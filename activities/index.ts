import type { Host } from '../host/host.ts';
import { stepActivity } from './activity.ts';
import { awaitAgent } from './await-agent.ts';
import { callActivities } from './calls.ts';
import { clone } from './clone.ts';
import { failLaunch } from './fail-launch.ts';
import { fetchCompanions } from './fetch-companions.ts';
import { fetchRef } from './fetch-ref.ts';
import type { Fleet } from './fleet.ts';
import { operationActivities } from './operations.ts';
import { findHost, pickHost } from './pick-host.ts';
import { measureAbsence, presenceActivities } from './presence.ts';
import { provision } from './provision.ts';
import { preparePublish, publish } from './publish.ts';
import { runCheck } from './run-check.ts';
import { runSetup } from './run-setup.ts';
import { snapshot } from './snapshot.ts';
import { startAgent } from './start-agent.ts';
import { steeringActivities } from './steering.ts';
import { findStoredWork } from './storage.ts';
import { syncWork } from './sync-work.ts';
import { verifyHead } from './verify-head.ts';

export type Activities = ReturnType<typeof sharedActivities> & ReturnType<typeof hostActivities>;

/** The activities on the task queue that all workers share. */
export function sharedActivities(host: Host, fleet: Fleet) {
  return {
    pickHost: pickHost(host, fleet),
    findHost: findHost(host, fleet),
    findStoredWork: findStoredWork(host),
    measureAbsence: measureAbsence(host, fleet),
    ...callActivities(host, fleet.calls),
  };
}

/** The activities on the host's own task queue. */
export function hostActivities(host: Host, fleet: Fleet) {
  return {
    provision: provision(host, fleet),
    clone: stepActivity(host, clone(host)),
    fetchRef: stepActivity(host, fetchRef(host)),
    verifyHead: stepActivity(host, verifyHead),
    syncWork: stepActivity(host, syncWork(host)),
    preparePublish: stepActivity(host, preparePublish(host)),
    fetchCompanions: stepActivity(host, fetchCompanions(host)),
    runSetup: stepActivity(host, runSetup),
    startAgent: startAgent(host),
    awaitAgent: awaitAgent(host),
    runCheck: stepActivity(host, runCheck(host)),
    snapshot: snapshot(host),
    publish: publish(host),
    failLaunch: failLaunch(host, fleet),
    ...steeringActivities(host),
    ...operationActivities(host, fleet),
    ...presenceActivities(host, fleet),
  };
}
