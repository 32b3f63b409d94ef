import { createWriteStream } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import * as z from 'zod';
import { LaunchFailure, messageOf } from '../../../contract/failure.ts';
import { parseS3Url, type StorageSettings } from '../../../contract/storage.ts';
import { errorCode, makeFolder, readUpTo } from '../../../system/files.ts';
import type { Environment, Home } from '../../../system/home.ts';
import { unlessAborted, withDeadline } from '../../../system/promises.ts';
import type { Backend, ListedObject } from './backend.ts';
import { seal, unreadable, unseal, type EncryptionKeys } from './envelope.ts';
import { folderBackend } from './folder.ts';

/** The shared storage. It encrypts what it writes if the worker has keys, and verifies all that it reads. */
export interface Storage {
  write: (key: string, content: AsyncIterable<Uint8Array>) => Promise<void>;
  writeJson: (key: string, value: object) => Promise<void>;
  /** Writes an object unless its key is taken, and returns whether it did. */
  createJson: (key: string, value: object) => Promise<boolean>;
  /** Undefined if there is no such object. */
  readJson: <T>(key: string, schema: z.ZodType<T>) => Promise<T | undefined>;
  /** Writes these objects to one file, one after the other. After an error, that file must not be used. */
  download: (keys: string[], path: string) => Promise<void>;
  list: (prefix: string) => Promise<ListedObject[]>;
  remove: (keys: string[]) => Promise<void>;
}

export interface StorageService {
  /** Its URL, with the endpoint if it has one. */
  name: string;
  /** The storage, for work that this signal ends. */
  open: (signal: AbortSignal) => Storage;
  close: () => void;
}

const MAX_JSON_BYTES = 64 * 1024 * 1024;

/** Contacts nothing until it is used. */
export async function connectStorage(settings: StorageSettings, env: Environment, keys: EncryptionKeys, home: Home) {
  const { url, endpoint } = settings;
  const location = parseS3Url(url);
  const backend = location
    ? (await import('./s3.ts')).s3Backend(settings, location, env)
    : folderBackend(resolve(fileURLToPath(url)), home.storageFolder);
  const name = endpoint === undefined ? url : `${url} at ${endpoint}`;
  return {
    name,
    open: (signal) => openStorage(name, backend, keys, signal),
    close: () => backend.close?.(),
  } satisfies StorageService;
}

function openStorage(name: string, backend: Backend, keys: EncryptionKeys, signal: AbortSignal): Storage {
  /** A call to a mounted folder cannot be cancelled, so the signal also ends the wait for it. */
  const call = <T>(work: Promise<T>) =>
    unlessAborted(work, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      throw error instanceof LaunchFailure ? error : storageUnavailable(name, describeError(error));
    });
  const sealJson = (key: string, value: object) => seal(key, [Buffer.from(JSON.stringify(value))], keys);

  async function readJson<T>(key: string, schema: z.ZodType<T>): Promise<T | undefined> {
    const object = await backend.get(key, signal);
    if (!object) return undefined;
    const content = await readUpTo(unseal(key, object, keys), MAX_JSON_BYTES);
    if (content.length > MAX_JSON_BYTES) throw unreadable(key, 'is too large.');
    const parsed = schema.safeParse(JSON.parse(content.toString()));
    if (!parsed.success) throw unreadable(key, `is invalid: ${z.prettifyError(parsed.error).split('\n', 2).join(' ')}`);
    return parsed.data;
  }

  async function* readEach(objectKeys: string[]): AsyncGenerator<Buffer> {
    for (const key of objectKeys) {
      const object = await call(backend.get(key, signal));
      if (!object) throw unreadable(key, 'is missing.');
      yield* unseal(key, object, keys);
    }
  }

  return {
    write: (key, content) => call(backend.put(key, seal(key, content, keys), signal)),
    writeJson: (key, value) => call(backend.put(key, sealJson(key, value), signal)),
    createJson: async (key, value) => call(backend.create(key, await buffer(sealJson(key, value)), signal)),
    readJson: (key, schema) => call(readJson(key, schema)),
    async download(objectKeys, path) {
      await makeFolder(dirname(path));
      await call(pipeline(readEach(objectKeys), createWriteStream(path, { mode: 0o600, flush: true }), { signal }));
    },
    list: (prefix) => call(backend.list(prefix, signal)),
    async remove(objectKeys) {
      for (const key of objectKeys) await call(backend.remove(key, signal));
    },
  };
}

/** Runs requests to a storage, and fails with `STORAGE_UNAVAILABLE` after `ms`. */
export function withStorageDeadline<T>(
  { name }: StorageService,
  ms: number,
  work: (signal: AbortSignal) => Promise<T>,
) {
  const reason = storageUnavailable(name, `it did not answer within ${ms / 1000} s.`);
  return withDeadline(new AbortController().signal, { ms, reason }, work);
}

export function storageUnavailable(name: string, reason: string): LaunchFailure {
  return new LaunchFailure(
    'STORAGE_UNAVAILABLE',
    `The storage ${name} cannot be used: ${reason.replace(/\.?$/, '.')}`,
    {
      hint: "Check that it is up, and check `storage` in the worker's configuration.",
    },
  );
}

/** A refused connection to several addresses has no message, and S3's errors have their kind in their name. */
function describeError(error: unknown): string {
  const kind = error instanceof Error && error.name !== 'Error' ? error.name : undefined;
  return [kind, messageOf(error) || errorCode(error)].filter(Boolean).join(': ');
}
