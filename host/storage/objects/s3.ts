// This file is loaded only if the storage is an S3 bucket, because the AWS SDK takes long to load.
import { Readable } from 'node:stream';
import * as s3 from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { storageVariableNames, type StorageSettings } from '../../../contract/storage.ts';
import type { Environment } from '../../../system/home.ts';
import type { Backend, ListedObject } from './backend.ts';

/** S3 takes 10,000 parts, so an object may have 160 GB. */
const PART_BYTES = 16 * 1024 * 1024;

export function s3Backend(
  settings: StorageSettings,
  location: { bucket: string; prefix: string },
  env: Environment,
): Backend {
  const { bucket: Bucket, prefix: root } = location;
  const [accessKeyId, secretAccessKey, sessionToken] = storageVariableNames(settings).map((name) => env[name]?.trim());
  // The notice is about later versions of the SDK, and would break the worker's JSON log.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  const client = new s3.S3Client({
    region: settings.region ?? (env.AWS_REGION || 'us-east-1'),
    endpoint: settings.endpoint,
    forcePathStyle: settings.endpoint !== undefined,
    followRegionRedirects: true,
    credentials: accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : undefined,
    requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
    // Each object has its own checksum, and not every compatible service takes the SDK's.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
  });

  return {
    async put(key, content, signal) {
      const params = { Bucket, Key: root + key, Body: Readable.from(content) };
      const upload = new Upload({ client, params, partSize: PART_BYTES, queueSize: 2 });
      const abort = () => void upload.abort();
      signal.throwIfAborted();
      signal.addEventListener('abort', abort);
      await upload.done().finally(() => {
        signal.removeEventListener('abort', abort);
      });
    },
    async create(key, content, abortSignal) {
      const command = new s3.PutObjectCommand({ Bucket, Key: root + key, Body: content, IfNoneMatch: '*' });
      try {
        await client.send(command, { abortSignal });
        return true;
      } catch (error) {
        // S3 answers 409 to the loser of two writes that overlap.
        if ([409, 412].includes(statusOf(error) ?? 0)) return false;
        throw error;
      }
    },
    async get(key, abortSignal) {
      try {
        const { Body } = await client.send(new s3.GetObjectCommand({ Bucket, Key: root + key }), { abortSignal });
        return Body as Readable;
      } catch (error) {
        if (error instanceof s3.NoSuchKey) return undefined;
        throw error;
      }
    },
    async list(prefix, abortSignal) {
      const found: ListedObject[] = [];
      const pages = s3.paginateListObjectsV2({ client }, { Bucket, Prefix: root + prefix }, { abortSignal });
      for await (const { Contents = [] } of pages)
        for (const { Key = '', LastModified } of Contents)
          found.push({ key: Key.slice(root.length), modifiedAt: LastModified?.getTime() ?? 0 });
      return found;
    },
    async remove(key, abortSignal) {
      await client.send(new s3.DeleteObjectCommand({ Bucket, Key: root + key }), { abortSignal });
    },
    close() {
      client.destroy();
    },
  };
}

function statusOf(error: unknown): number | undefined {
  return error instanceof s3.S3ServiceException ? error.$metadata.httpStatusCode : undefined;
}
