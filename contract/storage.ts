import * as z from 'zod';
import { variableName } from './fields.ts';
import { strictObject } from './object-schemas.ts';

const S3_URL = /^s3:\/\/([a-z\d][a-z\d.-]{1,61}[a-z\d])(?:\/([\w!.*'()=/-]{0,500}))?$/;

export const storageSchema = strictObject({
  /** `s3://bucket/prefix`, or `file:///path` for a folder that every host has mounted. */
  url: z
    .string()
    .refine(
      (url) => S3_URL.test(url) || (/^file:\/\/\/[^?#]+$/.test(url) && URL.canParse(url)),
      'must be s3://bucket/prefix or file:///path.',
    ),
  /**
   * The address of an S3-compatible service, such as `https://s3.example.com`. Its buckets are addressed by path.
   * @default Amazon S3
   */
  endpoint: z
    .string()
    .refine(
      (url) => /^https?:\/\/[^@]+$/.test(url) && URL.canParse(url),
      'must be an http or https address with no user in it.',
    )
    .optional(),
  /**
   * The bucket's region.
   * @default `AWS_REGION`, or else 'us-east-1'
   */
  region: z.string().optional(),
  /**
   * The variable that holds the access key's id. If it is not set, AWS's usual sources are tried, such as a role.
   * @default 'AWS_ACCESS_KEY_ID'
   */
  accessKeyEnv: variableName.default('AWS_ACCESS_KEY_ID'),
  /**
   * The variable that holds the secret access key.
   * @default 'AWS_SECRET_ACCESS_KEY'
   */
  secretKeyEnv: variableName.default('AWS_SECRET_ACCESS_KEY'),
}).refine(({ url, endpoint }) => endpoint === undefined || url.startsWith('s3:'), {
  path: ['endpoint'],
  error: 'applies only to an s3:// url.',
});

export type StorageSettings = z.infer<typeof storageSchema>;

/** Undefined unless it is an `s3://` URL. The prefix is empty, or ends with a slash. */
export function parseS3Url(url: string): { bucket: string; prefix: string } | undefined {
  const [, bucket, path = ''] = S3_URL.exec(url) ?? [];
  const names = path.split('/').filter(Boolean);
  return bucket === undefined ? undefined : { bucket, prefix: names.map((name) => `${name}/`).join('') };
}

/** The variables that hold the storage's login: the key's id, the secret key, and with AWS's own names a session token. */
export function storageVariableNames(storage: StorageSettings | undefined): string[] {
  if (!storage?.url.startsWith('s3:')) return [];
  const { accessKeyEnv, secretKeyEnv } = storage;
  return [accessKeyEnv, secretKeyEnv, ...(accessKeyEnv === 'AWS_ACCESS_KEY_ID' ? ['AWS_SESSION_TOKEN'] : [])];
}
