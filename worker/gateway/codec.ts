import type { IncomingMessage, ServerResponse } from 'node:http';
import type { PayloadCodec } from '@temporalio/common';
import * as z from 'zod';
import { encryptionCodec, encryptionKeys } from '../../client/encryption.ts';
import { invalidConfig } from '../../contract/config.ts';
import { invalidRequest, LaunchFailure } from '../../contract/failure.ts';
import { readUpTo } from '../../system/files.ts';
import type { Environment } from '../../system/home.ts';
import { sendJson } from '../http/listen.ts';
import { isSameSecret, noSuchAddress } from './access.ts';

export interface CodecEndpoint {
  codec: PayloadCodec;
  token: string;
}

/** Temporal's own limit on one message. */
const MAX_BODY_BYTES = 4 * 1024 * 1024;

const bytes = z.base64().transform((text) => Buffer.from(text, 'base64'));
const bodySchema = z.object({
  // Protobuf's JSON leaves out an empty list.
  payloads: z
    .array(z.object({ metadata: z.record(z.string(), bytes).default({}), data: bytes.optional() }))
    .default([]),
});

/** The settings of the codec endpoint. Undefined unless `SLIPWAY_CODEC_TOKEN` is set. */
export function codecEndpointOf(env: Environment): CodecEndpoint | undefined {
  const codec = encryptionCodec(encryptionKeys(env));
  const token = env.SLIPWAY_CODEC_TOKEN;
  if (token && !/^[\w-]{16,}$/.test(token)) {
    throw invalidConfig(
      'SLIPWAY_CODEC_TOKEN',
      'must be 16 or more letters and digits.',
      '`openssl rand -hex 32` makes one.',
    );
  }
  return token ? { codec, token } : undefined;
}

/**
 * Serves Temporal's remote codec protocol under /codec/TOKEN, for Temporal's UI and CLI. The token is in the path
 * because the UI has no other way to send it. Any origin is allowed, since the token gives access to nothing else and
 * cookies are ignored.
 */
export async function serveCodec(
  endpoint: CodecEndpoint | undefined,
  request: IncomingMessage,
  response: ServerResponse,
) {
  const [, token = '', action] = /^\/codec\/([^/]+)\/(encode|decode)(?:\?|$)/.exec(request.url ?? '') ?? [];
  response.setHeader('access-control-allow-origin', '*');
  response.setHeader('access-control-allow-headers', 'content-type, x-namespace, authorization');
  if (!endpoint || action === undefined) throw noSuchAddress();
  if (!isSameSecret(token, endpoint.token)) throw new LaunchFailure('AUTH_FAILED', 'The codec refused the token.');
  if (request.method === 'OPTIONS') {
    response.writeHead(204).end();
    return;
  }

  const converted = await endpoint.codec[action as keyof PayloadCodec](await readPayloads(request));
  const text = (value: Uint8Array | null | undefined) => Buffer.from(value ?? []).toString('base64');
  const payloads = converted.map(({ metadata, data }) => ({
    metadata: Object.fromEntries(Object.entries(metadata ?? {}).map(([name, value]) => [name, text(value)])),
    data: text(data),
  }));
  sendJson(response, 200, { payloads });
}

async function readPayloads(request: IncomingMessage) {
  const body = await readUpTo(request.iterator({ destroyOnReturn: false }), MAX_BODY_BYTES);
  if (body.length > MAX_BODY_BYTES) throw invalidRequest('payloads', `are over the limit of ${MAX_BODY_BYTES} bytes.`);
  try {
    return bodySchema.parse(JSON.parse(body.toString())).payloads;
  } catch {
    throw invalidRequest('payloads', "must be a list in Temporal's JSON form.");
  }
}
