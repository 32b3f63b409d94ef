import { once } from 'node:events';
import { existsSync } from 'node:fs';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { hostname } from 'node:os';
import { json } from 'node:stream/consumers';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { isLoopback, isSafeForTokens } from '../contract/forge.ts';
import { parseId } from '../contract/parse-request.ts';
import type { Failure } from '../contract/result.ts';
import { readText } from '../system/files.ts';
import { ifRunning, readWorkerState } from '../system/services.ts';
import { findLaunch } from './find.ts';
import { listHosts } from './hosts.ts';
import { guarded, type Session } from './session.ts';

/** The gateway of the launch's host. It is looked up each time, since a restarted worker may take another port. */
export async function findGateway(session: Session, id?: string) {
  const { gateway, home } = session;
  const worker = await readWorkerState(home);
  // A launch that was tried on the embedded stack may have a namesake in a fleet.
  const isHere = id === undefined || (existsSync(home.launch(id)) && !(worker?.isEmbedded && session.hasAddress));
  const elsewhere = gateway.url !== undefined || isHere ? undefined : await gatewayElsewhere(session, id);
  const url = gateway.url ?? elsewhere ?? ifRunning(worker)?.gateway;
  if (url === undefined) throw gatewayUnavailable(`No worker is running in ${home.root}.`);
  if (!isSafeForTokens(url)) throw gatewayUnavailable(`${url} is neither https nor on loopback, so it gets no token.`);
  const token = gateway.token ?? (elsewhere ? '' : ((await readText(home.gatewayToken))?.trim() ?? ''));
  return { url: url.replace(/\/$/, ''), headers: { authorization: `Bearer ${token}` } };
}

/** Undefined for a launch of this client's own home, and for one that no host has. */
async function gatewayElsewhere(session: Session, id: string): Promise<string | undefined> {
  const { host: name = '', hostId } = (await guarded(() => findLaunch(session, id)))?.result ?? {};
  if (hostId === undefined || (await isOwnHost(session, hostId))) return undefined;
  const card = (await guarded(() => listHosts(session.client, session.taskQueue))).find((it) => it.hostId === hostId);
  if (!card) throw gatewayUnavailable(`The launch is on ${name}, where no worker is running.`);
  if (isLoopback(new URL(card.gateway).hostname) && card.name !== hostname())
    throw gatewayUnavailable(`The launch is on ${name}, whose gateway is on its loopback only.`);
  return card.gateway;
}

export async function isOwnHost({ home }: Session, hostId: string | undefined): Promise<boolean> {
  return (await readText(home.hostId))?.trim() === hostId;
}

/** Asks the gateway about a launch, or with no id about its host. */
export async function askGateway(session: Session, id: string | undefined, route: string, signal = session.signal) {
  const path = id === undefined ? `/${route}` : `/launches/${parseId(id)}/${route}`;
  const { url, headers } = await findGateway(session, id);
  let response;
  try {
    const request = (url.startsWith('https:') ? https : http).get(url + path, { headers, agent: false, signal });
    // Once there is a response, errors reach its reader.
    request.on('error', () => undefined);
    [response] = (await once(request, 'response')) as [IncomingMessage];
  } catch (error) {
    signal.throwIfAborted();
    throw noAnswer(url, error);
  }
  if (response.statusCode === 200) return response;
  throw await refusalIn(response, url);
}

export async function refusalIn(response: IncomingMessage, url: string): Promise<LaunchFailure> {
  const { failure } = ((await json(response).catch(() => undefined)) ?? {}) as { failure?: Failure };
  return failure ? LaunchFailure.from(failure) : gatewayUnavailable(`${url} is not a Slipway gateway.`);
}

export function noAnswer(url: string, error: unknown): LaunchFailure {
  return gatewayUnavailable(`The worker's gateway at ${url} does not answer: ${messageOf(error)}.`);
}

export function gatewayUnavailable(message: string): LaunchFailure {
  return new LaunchFailure('GATEWAY_UNAVAILABLE', message, {
    hint: "Run this with the worker's SLIPWAY_HOME. From elsewhere, the worker needs `gateway.host` and `gateway.tls`, and you SLIPWAY_GATEWAY_TOKEN.",
  });
}
