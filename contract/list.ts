import { z } from 'zod';
import { parse } from './parse.ts';
import { refuse } from './parse-request.ts';
import { repoIdentity } from './repo.ts';
import { resultSchema, type Result } from './result.ts';

const { state, repo, owner, labels } = resultSchema.shape;

const listSchema = z.strictObject({
  state: state.optional(),
  /** In any spelling. */
  repo,
  owner,
  /** Each of these must be on the launch. */
  labels: labels.optional(),
  /** The most launches to return. Default: 50. */
  limit: z.int().min(1, 'must be 1 or more.').optional(),
  /** The `cursor` of the last launch of the page before. */
  after: z
    .string()
    .regex(/^\d{13}-[\w-]+$/, 'must be the `cursor` of a listed launch.')
    .optional(),
});

export type ListOptions = z.infer<typeof listSchema>;

export type Listed = Result & { cursor: string };

export const memoSchema = z.object({ repo, owner, labels });

export const parseListOptions = (input: unknown) => parse(listSchema, input, refuse);

export function isMatch(launch: z.infer<typeof memoSchema> & Partial<Result>, filter: ListOptions): boolean {
  return (
    (filter.state === undefined || launch.state === filter.state) &&
    (filter.owner === undefined || launch.owner === filter.owner) &&
    (filter.repo === undefined || repoIdentity(launch.repo ?? '') === repoIdentity(filter.repo)) &&
    Object.entries(filter.labels ?? {}).every(([name, value]) => launch.labels[name] === value)
  );
}
