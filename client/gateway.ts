import { once } from 'node:events';
import { existsSync } from 'node:fs';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { hostname } from 'node:os';
import { json } from 'node:stream/consumers';
import { LaunchFailure, launchNotFound, messageOf } from '../contract/failure.ts';
import { isLoopback, isSafeForTokens } from '../contract/forge.ts';
import { isPlainId } from '../contract/id.ts';
import { parseId } from '../contract/parse-request.ts';
import type { Failure } from '../contract/result.ts';
import { errorCode, readText } from '../system/files.ts';
import { ifRunning, readWorkerState } from '../system/services.ts';
import { findLaunch } from './find.ts';
import { hostIsDown, readHostStatus } from './host-status.ts';
import { listHosts } from './hosts.ts';
import { mapErrors, type Session } from './session.ts';

const ACCESS_HINT =
  "Run this with the worker's SLIPWAY_HOME. To connect from another machine, configure `gateway.host` and `gateway.tls` on the worker, and set SLIPWAY_GATEWAY_TOKEN here.";
const WORKER_DOWN_HINT = 'Start the worker again. `slipway hosts` shows when each host was last seen.';
const TRUST_HINT = "Set NODE_EXTRA_CA_CERTS here to a file with the certificate, or with its authority's.";
const UNKNOWN_ISSUER = /SELF_SIGNED|^UNABLE_TO_(?:VERIFY_LEAF|GET_ISSUER)/;
const NOBODY_LISTENS = ['ECONNREFUSED', 'EHOSTUNREACH', 'ETIMEDOUT'];

/**
 * Finds the URL and the authorization header for the gateway of a launch's host. The result is not cached, because a
 * restarted worker may listen on another port. `hostId` names the launch's host, if that is not the one of its last run.
 */
export async function findGateway(session: Session, id?: string, hostId?: string) {
  const { gateway, home } = session;
  const worker = await readWorkerState(home);
  // If a Temporal address is set, ignore a local launch of the embedded stack: a fleet's launch may have the same id.
  const hasFolder =
    id !== undefined && existsSync(home.launch(id)) && !(worker?.isEmbedded && session.hasTemporalAddress);
  // While the local worker is down, another host of its fleet may have taken the launch over.
  const mayHaveMoved = session.hasTemporalAddress && !ifRunning(worker);
  const isLocalLaunch = id === undefined || (hostId === undefined && hasFolder && !mayHaveMoved);
  const remoteUrl =
    gateway.url !== undefined || isLocalLaunch ? undefined : await findRemoteGateway(session, id, hostId);
  const url = gateway.url ?? remoteUrl ?? ifRunning(worker)?.gateway;
  if (url === undefined)
    throw gatewayUnavailable(`No worker is running in ${home.root}.`, hasFolder ? WORKER_DOWN_HINT : undefined);
  if (!isSafeForTokens(url)) throw gatewayUnavailable(`${url} is neither https nor on loopback, so it gets no token.`);
  const token = gateway.token ?? (remoteUrl ? '' : ((await readText(home.gatewayToken))?.trim() ?? ''));
  return { url: url.replace(/\/$/, ''), headers: { authorization: `Bearer ${token}` } };
}

/**
 * The gateway URL of the launch's host. Undefined if that host is this client's `SLIPWAY_HOME`, or if the launch has no
 * host.
 */
async function findRemoteGateway(session: Session, id: string, ownerId?: string): Promise<string | undefined> {
  const view = ownerId === undefined ? await mapErrors(() => findLaunch(session, id)) : undefined;
  const hostId = ownerId ?? view?.result.hostId;
  // Only a worker in this client's home could have a launch that Temporal does not know.
  if (!view && hostId === undefined && !existsSync(session.home.hostId)) throw launchNotFound(id);
  if (hostId === undefined || (await isLocalHost(session, hostId))) return undefined;
  const status = await mapErrors(() => readHostStatus(session, hostId));
  if (status && status.state !== 'up') throw hostIsDown('GATEWAY_UNAVAILABLE', status);
  const hostInfo = (await mapErrors(() => listHosts(session.client, session.taskQueue))).find(
    (it) => it.hostId === hostId,
  );
  if (!hostInfo)
    throw gatewayUnavailable(`The launch is on the host ${hostId}, where no worker is running.`, WORKER_DOWN_HINT);
  if (isLoopback(new URL(hostInfo.gateway).hostname) && hostInfo.name !== hostname())
    throw gatewayUnavailable(
      `The launch is on ${hostInfo.name}, whose gateway listens only on that host's loopback address.`,
    );
  return hostInfo.gateway;
}

/** Whether `hostId` is the host whose data is in this client's `SLIPWAY_HOME`. */
export async function isLocalHost({ home }: Session, hostId: string | undefined): Promise<boolean> {
  return (await readText(home.hostId))?.trim() === hostId;
}

/** The gateway's path for a route of a launch. An id with slashes or dots would not survive in a path, so it goes last. */
export function launchPath(id: string, route: string): string {
  if (isPlainId(id)) return `/launches/${id}/${route}`;
  return `/launches/-/${route}${route.includes('?') ? '&' : '?'}id=${encodeURIComponent(id)}`;
}

/** Sends the gateway a GET request about a launch, or about the host if `id` is undefined. */
export async function getFromGateway(
  session: Session,
  id: string | undefined,
  route: string,
  signal = session.signal,
  hostId?: string,
) {
  const path = id === undefined ? `/${route}` : launchPath(parseId(id), route);
  const { url, headers } = await findGateway(session, id, hostId);
  let response;
  try {
    const request = (url.startsWith('https:') ? https : http).get(url + path, { headers, agent: false, signal });
    // After the response has arrived, errors are reported to whoever reads the response.
    request.on('error', () => undefined);
    [response] = (await once(request, 'response')) as [IncomingMessage];
  } catch (error) {
    signal.throwIfAborted();
    throw gatewayUnreachable(url, error);
  }
  if (response.statusCode === 200) return response;
  throw await failureFromResponse(response, url);
}

export async function failureFromResponse(response: IncomingMessage, url: string): Promise<LaunchFailure> {
  const { failure } = ((await json(response).catch(() => undefined)) ?? {}) as { failure?: Failure };
  return failure ? LaunchFailure.from(failure) : gatewayUnavailable(`${url} is not a Slipway gateway.`);
}

export function gatewayUnreachable(url: string, error: unknown): LaunchFailure {
  const code = errorCode(error) ?? '';
  const hint = NOBODY_LISTENS.includes(code) ? WORKER_DOWN_HINT : UNKNOWN_ISSUER.test(code) ? TRUST_HINT : undefined;
  return gatewayUnavailable(`The worker's gateway at ${url} does not answer: ${messageOf(error)}.`, hint);
}

export function gatewayUnavailable(message: string, hint = ACCESS_HINT): LaunchFailure {
  return new LaunchFailure('GATEWAY_UNAVAILABLE', message, { hint });
}
