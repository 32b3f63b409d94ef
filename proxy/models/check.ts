// Turns a request of the agent into the request that goes to the model's API, or refuses it.
import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { shorten } from '../../contract/text.ts';
import { readUpTo } from '../../system/files.ts';
import type { ModelRoute } from '../protocol.ts';
import { Refusal } from '../refusal.ts';
import { APIS, FREE_PATH, type Api } from './apis.ts';
import { findHostedFeature } from './hosted.ts';
import { fieldsOf, parseJson } from './json.ts';

export interface CallHead {
  url: URL;
  /** With the real key. */
  headers: OutgoingHttpHeaders;
  /** The route's real keys, to mask in an error. */
  keys: string[];
  /** Absent for a call that costs nothing. */
  api: Api | undefined;
  modelInPath: string | undefined;
}

export interface Call extends CallHead {
  model: string;
  body: string;
}

const KEY_HEADERS = ['authorization', 'x-api-key', 'x-goog-api-key', 'api-key'];
/** Other headers could select another account or host at the provider. */
const PASSED_HEADER =
  /^(?:accept|user-agent|anthropic-(?:version|beta)|openai-beta|originator|session[_-]id|x-app|x-stainless-.*|x-goog-api-client)$/;
const PASSED_PARAMETERS = ['alt', 'beta', 'api-version'];
/** The limit of Anthropic's API. */
const MAX_REQUEST_BYTES = 32 * 1024 * 1024;

export function checkHead(routes: ModelRoute[], url: URL, { method, headers }: IncomingMessage): CallHead {
  const [, name, path = ''] = /^\/([^/]+)(.*)$/.exec(url.pathname) ?? [];
  const route = routes.find((candidate) => candidate.name === name);
  const api = APIS.find((candidate) => candidate.path.test(path));
  if (!route || method !== 'POST' || !(api ?? FREE_PATH.test(path)))
    throw new Refusal(403, `${method ?? ''} ${shorten(url.pathname, 200)} is not a call of a model.`);

  const upstream = new URL(route.upstream);
  const base = upstream.pathname.replace(/\/$/, '');
  // Clients differ in whether their base URL includes the API's version.
  upstream.pathname = base + (base.endsWith('/v1') ? path.replace(/^\/v1(?=\/)/, '') : path);
  for (const [parameter, value] of url.searchParams)
    if (PASSED_PARAMETERS.includes(parameter)) upstream.searchParams.set(parameter, value);
  return {
    url: upstream,
    headers: {
      ...Object.fromEntries(Object.entries(headers).filter(([header]) => PASSED_HEADER.test(header))),
      ...realKeyHeaders(route, headers),
      'content-type': 'application/json',
      // The answer must be readable to be counted.
      'accept-encoding': 'identity',
    },
    keys: route.keys.map(({ key }) => key),
    api,
    modelInPath: api?.path.exec(path)?.groups?.model,
  };
}

function realKeyHeaders({ keys }: ModelRoute, headers: IncomingHttpHeaders): OutgoingHttpHeaders {
  const replaced = KEY_HEADERS.flatMap((header) => {
    const scheme = header === 'authorization' ? 'Bearer ' : '';
    const found = keys.find(({ placeholder }) => headers[header] === scheme + placeholder);
    return found ? [[header, scheme + found.key] as const] : [];
  });
  if (replaced.length === 0) throw new Refusal(401, "The request does not have this launch's placeholder as its key.");
  return Object.fromEntries(replaced);
}

export async function checkBody(head: CallHead, request: IncomingMessage): Promise<Call> {
  const bytes = await readUpTo(request.iterator({ destroyOnReturn: false }), MAX_REQUEST_BYTES);
  request.resume();
  if (bytes.length > MAX_REQUEST_BYTES) throw new Refusal(413, `The request has more than ${MAX_REQUEST_BYTES} bytes.`);
  const parsed = parseJson(bytes.toString());
  const body = fieldsOf(parsed);
  if (body !== parsed) throw new Refusal(400, 'The request is not a JSON object.');
  const model = head.modelInPath ?? (typeof body.model === 'string' ? body.model : '');
  const hosted = findHostedFeature(body, model);
  if (hosted !== undefined) {
    const reason = "the provider would act outside the launch's list of hosts";
    throw new Refusal(400, `The request asks for ${shorten(hosted, 100)}, with which ${reason}.`);
  }
  // What is sent is what was checked, even if the original had the same field twice.
  return { ...head, model, body: JSON.stringify(head.api?.prepare?.(body) ?? body) };
}
