import type * as z from 'zod';
import { requestSchema, type LaunchRequest } from './request.ts';

/** The file at the root of a repository that holds its defaults. */
export const REPO_CONFIG_FILE = '.slipway.yaml';

/** A repository may say how it is built and what it needs. It may not ask for secrets, credentials or an executor. */
export const repoConfigSchema = requestSchema.pick({
  setup: true,
  warm: true,
  check: true,
  cleanup: true,
  env: true,
  timeouts: true,
  protect: true,
  network: true,
});

/** The content of a repository's `.slipway.yaml`. */
export type RepoConfig = z.infer<typeof repoConfigSchema>;

/** The request's values win over the file's: one by one in these fields, and as a whole in the others. */
const MERGED_FIELDS = ['env', 'timeouts', 'network', 'check'] as const;

/** Fills a request's gaps from a repository's file. `protect` adds up. */
export function withRepoConfig(request: LaunchRequest, file: RepoConfig): LaunchRequest {
  const merged: LaunchRequest = { ...file, ...request };
  for (const field of MERGED_FIELDS)
    if (file[field]) Object.assign(merged, { [field]: { ...file[field], ...request[field] } });
  if (file.protect) merged.protect = [...new Set([...file.protect, ...(request.protect ?? [])])];
  return merged;
}

/** The fields of the file that change a request, such as `setup` and `env.CI`. */
export function fieldsGivenBy(file: RepoConfig, request: LaunchRequest): string[] {
  return (Object.keys(file) as (keyof RepoConfig)[]).flatMap((field) => {
    const mapping = MERGED_FIELDS.find((name) => name === field);
    if (mapping === undefined) return field === 'protect' || request[field] === undefined ? [field] : [];
    const names = Object.keys(file[mapping] ?? {}).filter((name) => !Object.hasOwn(request[mapping] ?? {}, name));
    return names.map((name) => `${field}.${name}`);
  });
}
