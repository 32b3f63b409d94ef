import { json } from 'node:stream/consumers';
import { activitySchema } from '../contract/activity.ts';
import type { Result } from '../contract/result.ts';
import { getFromGateway } from './gateway.ts';
import { hostIsDown, readHostStatus } from './host-status.ts';
import type { Session } from './session.ts';

const GATEWAY_TIMEOUT_MS = 1000;

/** Adds what a running launch is doing. A gateway that does not answer must not fail or hold up `status` and `list`. */
export async function withActivity<T extends Result>(session: Session, result: T): Promise<T> {
  if (result.state !== 'running') return result;
  const signal = AbortSignal.any([session.signal, AbortSignal.timeout(GATEWAY_TIMEOUT_MS)]);
  const seen = await getFromGateway(session, result.id, 'activity', signal)
    .then(async (response) => activitySchema.parse(await json(response)))
    .catch(() => undefined);
  const activity = result.question ? { ...seen, state: 'needs-input' } : seen;
  const host =
    !seen && result.hostId !== undefined && (await readHostStatus(session, result.hostId).catch(() => undefined));
  const { message, hint = '' } = host && host.state !== 'up' ? hostIsDown('NO_WORKER', host) : {};
  const warnings = message === undefined ? result.warnings : [...result.warnings, `${message} ${hint}`];
  return { ...result, warnings, ...(activity && { activity }) };
}
