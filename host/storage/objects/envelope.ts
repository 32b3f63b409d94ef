// Every stored object is a header line, the content, and a trailer that verifies both the content and the object's key.
// docs/storage.md has the format.
import { createCipheriv, createDecipheriv, createHash, randomBytes } from 'node:crypto';
import { LaunchFailure } from '../../../contract/failure.ts';

const STORAGE_VERSION = 1;

/** The worker's encryption keys by their ids. The first one encrypts. */
export type EncryptionKeys = ReadonlyMap<string, Buffer>;

/** Turns content into an object's body or back, and makes or checks the trailer. */
interface Decoder {
  trailerBytes: number;
  update: (bytes: Buffer) => Buffer;
  isValid: (trailer: Buffer) => boolean;
}

const HEADER = /^slipway 1 (?:sha256|aes-256-gcm ([\da-f]+) ([\da-f]{24}))$/;
const MAX_HEADER_BYTES = 200;
const TAG_BYTES = 16;

export async function* seal(
  key: string,
  content: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
  keys: EncryptionKeys,
) {
  const [encryptionKey] = keys;
  if (!encryptionKey) {
    const hash = createHash('sha256').update(`${key}\n`);
    yield Buffer.from(`slipway ${STORAGE_VERSION} sha256\n`);
    for await (const chunk of content) {
      hash.update(chunk);
      yield chunk;
    }
    yield hash.digest();
    return;
  }
  const [id, secret] = encryptionKey;
  const nonce = randomBytes(12);
  const cipher = createCipheriv('aes-256-gcm', secret, nonce).setAAD(Buffer.from(key));
  yield Buffer.from(`slipway ${STORAGE_VERSION} aes-256-gcm ${id} ${nonce.toString('hex')}\n`);
  for await (const chunk of content) yield cipher.update(chunk);
  yield Buffer.concat([cipher.final(), cipher.getAuthTag()]);
}

/** Yields an object's content, and throws at its end if it is damaged. Nothing may be used before then. */
export async function* unseal(
  key: string,
  object: AsyncIterable<Buffer>,
  keys: EncryptionKeys,
): AsyncGenerator<Buffer> {
  let decoder: Decoder | undefined;
  let held = Buffer.alloc(0);
  for await (const chunk of object) {
    held = Buffer.concat([held, chunk]);
    if (!decoder) {
      const end = held.indexOf('\n');
      if (end < 0 && held.length < MAX_HEADER_BYTES) continue;
      decoder = decoderFor(key, held.toString('latin1', 0, Math.max(end, 0)), keys);
      held = held.subarray(end + 1);
    }
    const contentBytes = Math.max(0, held.length - decoder.trailerBytes);
    yield decoder.update(held.subarray(0, contentBytes));
    held = held.subarray(contentBytes);
  }
  if (held.length !== decoder?.trailerBytes || !decoder.isValid(held)) throw unreadable(key, 'is damaged.');
}

function decoderFor(key: string, header: string, keys: EncryptionKeys): Decoder {
  const version = Number(/^slipway (\d+) /.exec(header)?.[1]);
  if (version > STORAGE_VERSION)
    throw unreadable(key, `is in format ${version}, which a newer Slipway wrote.`, 'Upgrade this worker.');
  const [match, id, nonce = ''] = HEADER.exec(header) ?? [];
  if (match === undefined) throw unreadable(key, 'is damaged.');
  if (id === undefined) {
    const hash = createHash('sha256').update(`${key}\n`);
    return {
      trailerBytes: 32,
      update(bytes) {
        hash.update(bytes);
        return bytes;
      },
      isValid: (trailer) => hash.digest().equals(trailer),
    };
  }
  const secret = keys.get(id);
  if (!secret)
    throw unreadable(key, `is encrypted with the key ${id}.`, "Add that key to the worker's SLIPWAY_ENCRYPTION_KEYS.");
  const decipher = createDecipheriv('aes-256-gcm', secret, Buffer.from(nonce, 'hex'), { authTagLength: TAG_BYTES });
  decipher.setAAD(Buffer.from(key));
  return {
    trailerBytes: TAG_BYTES,
    update: (bytes) => decipher.update(bytes),
    isValid(trailer) {
      try {
        decipher.setAuthTag(trailer).final();
        return true;
      } catch {
        return false;
      }
    },
  };
}

export function unreadable(
  key: string,
  problem: string,
  hint = 'Restore it from a backup. `slipway rm ID --force` removes the launch without reading it.',
): LaunchFailure {
  return new LaunchFailure('STORAGE_UNREADABLE', `The stored object ${key} ${problem}`, { hint });
}
