import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import type { Failure } from '../contract/result.ts';
import { readText } from '../system/files.ts';
import { ifRunning, readWorkerState } from '../system/services.ts';
import type { Session } from './session.ts';

/** The gateway's address is looked up each time, since a restarted worker takes another port. */
export async function findGateway({ gateway, home }: Session) {
  const url = gateway.url ?? ifRunning(await readWorkerState(home))?.gateway;
  if (url === undefined) throw gatewayUnavailable(`No worker is running in ${home.root}.`);
  const token = gateway.token ?? (await readText(home.gatewayToken))?.trim() ?? '';
  return { url: url.replace(/\/$/, ''), headers: { authorization: `Bearer ${token}` } };
}

export async function askGateway(session: Session, path: string, signal = session.signal): Promise<IncomingMessage> {
  const { url, headers } = await findGateway(session);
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
    hint: "Run this with the worker's SLIPWAY_HOME, or set SLIPWAY_GATEWAY_URL and SLIPWAY_GATEWAY_TOKEN.",
  });
}
