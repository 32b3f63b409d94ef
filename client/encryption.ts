import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import type { Payload, PayloadCodec } from '@temporalio/common';
import proto from '@temporalio/proto';
import { LaunchFailure } from '../contract/failure.ts';
import { shortHash, type Environment } from '../system/home.ts';

const ENCODING = 'binary/encrypted';
const KEY_ID = 'encryption-key-id';
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

/** The base64 keys listed in `SLIPWAY_ENCRYPTION_KEYS`. */
export function encryptionKeys({ SLIPWAY_ENCRYPTION_KEYS: keys = '' }: Environment): string[] {
  return keys.split(/[\s,]+/).filter(Boolean);
}

/**
 * Creates a Temporal payload codec that encrypts with AES-256-GCM. Give it to your own Temporal client or worker to
 * read and write Slipway's encrypted payloads.
 *
 * The first key encrypts. Every key can decrypt the payloads that were encrypted with it, so keys can be rotated. With
 * no keys, nothing is encrypted.
 *
 * @param keys 32-byte keys in base64. Defaults to those in `process.env.SLIPWAY_ENCRYPTION_KEYS`.
 */
export function encryptionCodec(keys = encryptionKeys(process.env)): PayloadCodec {
  const { Payload: Message } = proto.temporal.api.common.v1;
  const keysById = readKeys(keys);
  const [encryptionKey] = keysById;
  const textOf = (bytes: Uint8Array | undefined) => Buffer.from(bytes ?? []).toString();

  function encrypt(payload: Payload): Payload {
    if (!encryptionKey) return payload;
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', encryptionKey[1], nonce);
    const data = Buffer.concat([nonce, cipher.update(Message.encode(payload).finish()), cipher.final()]);
    const metadata = { encoding: Buffer.from(ENCODING), [KEY_ID]: Buffer.from(encryptionKey[0]) };
    return { metadata, data: Buffer.concat([data, cipher.getAuthTag()]) };
  }

  function decrypt(payload: Payload): Payload {
    if (textOf(payload.metadata?.encoding) !== ENCODING) return payload;
    const id = textOf(payload.metadata?.[KEY_ID]);
    const key = keysById.get(id);
    if (!key) throw invalidKeys(`lacks the key ${id}, which this payload is encrypted with.`);
    const data = Buffer.from(payload.data ?? []);
    const decipher = createDecipheriv('aes-256-gcm', key, data.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAuthTag(data.subarray(-TAG_BYTES));
    return Message.decode(Buffer.concat([decipher.update(data.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]));
  }

  const forEachPayload = (convert: typeof encrypt) => (payloads: Payload[]) =>
    Promise.resolve().then(() => payloads.map(convert));
  return { encode: forEachPayload(encrypt), decode: forEachPayload(decrypt) };
}

/** The keys by their ids, in their order. */
export function readKeys(keys: string[]): Map<string, Buffer> {
  return new Map(keys.map(readKey));
}

function readKey(text: string, index: number): [id: string, key: Buffer] {
  const key = Buffer.from(text, 'base64');
  if (key.length !== 32) throw invalidKeys(`has a key, number ${index + 1}, that is not 32 bytes in base64.`);
  return [shortHash(key.toString('base64')), key];
}

function invalidKeys(problem: string): LaunchFailure {
  return new LaunchFailure('INVALID_CONFIG', `SLIPWAY_ENCRYPTION_KEYS ${problem}`, {
    hint: 'Workers and clients need the same keys, separated by commas. Generate a key with `openssl rand -base64 32`.',
  });
}
