import { isPrompted } from '../../contract/agent.ts';
import { launchExists, launchNotFound } from '../../contract/failure.ts';
import type { LaunchRequest, RequestChanges } from '../../contract/request.ts';
import type { Result } from '../../contract/result.ts';
import { resumedRequest } from '../../contract/resume.ts';
import { isSameRequest } from '../../contract/same-request.ts';
import type { RunInput } from '../../contract/steps.ts';
import { findAgent } from '../agents/catalogue.ts';
import type { Host } from '../host.ts';
import { logSize } from '../records/log.ts';
import { findRun, lastRun, RECORD_VERSION, resultOf, type LaunchRecord } from '../records/record.ts';
import { closeAbandonedRun } from './close.ts';
import { checkOnHost, readOrder, type CheckedOrder } from './run-input.ts';
import type { RunKey } from '../context/run-context.ts';

/**
 * Enters a run in its launch's record, once, or refuses it and changes nothing. A launch that this host has had before
 * is not run again, whatever Temporal allows or has forgotten: its result is returned instead.
 */
export function admit(host: Host, key: RunKey, order: RunInput): Promise<Result | undefined> {
  const checked = readOrder(key.id, order);
  checkOnHost(host, checked.request);
  return host.claims(key.id, () => enter(host, key, checked)).finally(() => host.room.arrived(key.runId));
}

async function enter(host: Host, { id, runId }: RunKey, order: CheckedOrder): Promise<Result | undefined> {
  const known = await host.records.read(id);
  if (findRun(known, runId)) return undefined;

  let request;
  if (order.kind === 'resume') {
    if (!known) throw launchNotFound(id);
    request = resumedRequest(recordedRequest(known, order.request), order.request, known.checkout);
    findAgent(host.config, request.agent);
  } else {
    // Where the file system ignores case, two ids can lead to one record.
    if (known && (known.id !== id || !isSameRequest(known.runs[0].request, order.request))) throw launchExists(id);
    request = order.request;
  }
  if (known) {
    // Temporal has one open run per id, and that is this one.
    await closeAbandonedRun(host, id, lastRun(known));
    const earlier = await host.records.require(id);
    if (order.kind === 'launch') return resultOf(earlier, lastRun(earlier));
  }

  const logOffset = await logSize(host, id);
  const run = { id: runId, temporal: host.temporal, request, logOffset, steps: {} };
  await host.records.replace(id, (record) => {
    if (record && !findRun(record, runId)) record.runs.push(run);
    return record ?? { version: RECORD_VERSION, id, runs: [run] };
  });
  return undefined;
}

/** A follow-up is for the last agent that took a prompt, also where a plain command has run since. */
function recordedRequest(record: LaunchRecord, changes: RequestChanges): LaunchRequest {
  const { request } = lastRun(record);
  const prompted = record.runs.findLast((run) => isPrompted(run.request.agent));
  const { prompt, interactive } = changes.agent ?? {};
  const agent = { ...(prompt === undefined ? request : (prompted?.request ?? request)).agent };
  // A person who opens the agent says what it is to do next.
  if (interactive) delete agent.prompt;
  // It was meant for that one run.
  delete agent.continue;
  return { ...request, agent };
}
