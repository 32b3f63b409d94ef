import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { toFailure } from '../contract/failure.ts';
import { operationId } from '../contract/id.ts';
import { hasEnded } from '../contract/steps.ts';
import { findLaunch } from './find.ts';
import { getFromGateway } from './gateway.ts';
import { listHostStatuses, readHostStatus } from './host-status.ts';
import { runOperation } from './operations.ts';
import { mapErrors, type Session } from './session.ts';

/**
 * Like `getFromGateway`, but also finds a launch that is no longer on the host of its last run. If that host is gone,
 * another takes the launch over from the storage. `hostId` is set in both cases, for further requests.
 */
export async function getFromOwner(
  session: Session,
  id: string,
  route: string,
  signal = session.signal,
): Promise<{ response: IncomingMessage; hostId?: string }> {
  try {
    return { response: await getFromGateway(session, id, route, signal) };
  } catch (error) {
    const { code } = toFailure(error);
    if (code !== 'GATEWAY_UNAVAILABLE' && code !== 'LAUNCH_NOT_FOUND') throw error;
    const hostArgs = await argumentsToLocate(session, id, code).catch(() => undefined);
    if (!hostArgs) throw error;
    const hostId = await mapErrors(() =>
      runOperation<string>(session, operationId(id, 'locate', randomUUID()), 'locate', [id, ...hostArgs]),
    );
    if (hostArgs.length > 0 && hostArgs[0] !== hostId) session.notify(`The host ${hostId} has taken ${id} over.`);
    return { response: await getFromGateway(session, id, route, signal, hostId), hostId };
  }
}

/** The host of the launch's last run, as the arguments for `locate`. Undefined if no other host can have the launch. */
async function argumentsToLocate(session: Session, id: string, code: string): Promise<string[] | undefined> {
  const { result } = (await findLaunch(session, id)) ?? {};
  if (result && !hasEnded(result)) return undefined;
  const hostId = result?.hostId;
  // If there is no storage, the workflow says that.
  if (hostId !== undefined && (await readHostStatus(session, hostId))?.state === 'gone') return [hostId];
  const mayHaveMoved = code === 'LAUNCH_NOT_FOUND' || hostId === undefined;
  if (!mayHaveMoved || !(await listHostStatuses(session)).some(({ state, storage }) => state === 'up' && storage))
    return undefined;
  return hostId === undefined ? [] : [hostId];
}
