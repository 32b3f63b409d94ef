import * as z from 'zod';
import { durationSchema } from './fields.ts';
import { strictObject } from './object-schemas.ts';
import { parse } from './parse.ts';
import { toInvalidRequest } from './parse-request.ts';
import { repoIdentity } from './repo.ts';
import { resultSchema, type Result } from './result.ts';

/** An optional search attribute of the type KeywordList, with which the server can filter by repository, owner and label. */
export const FILTER_ATTRIBUTE = 'SlipwayFilter';

const { state, repo, owner, labels } = resultSchema.shape;

const listSchema = strictObject({
  /**
   * Only launches in this state.
   * @default any state
   */
  state: state.optional(),
  /**
   * Only launches of this repository. Its HTTPS and SSH URLs match each other, with or without `.git`.
   * @default any repository
   */
  repo,
  /**
   * Only launches with this owner.
   * @default any owner
   */
  owner,
  /**
   * Only launches that have all of these labels, with these values.
   * @default {}
   */
  labels: labels.optional(),
  /**
   * Only launches whose latest run started within this duration, such as `1h`.
   * @default any time
   */
  since: durationSchema.optional(),
  /**
   * The maximum number of launches to return.
   * @default 50
   */
  limit: z.int().min(1, 'must be 1 or more.').optional(),
  /**
   * The `cursor` of the last launch on the previous page.
   * @default none, so the first page
   */
  after: z
    .string()
    .regex(/^\d{13}-[\w-]+$/, 'must be the `cursor` of a listed launch.')
    .optional(),
});

/** The filters and the page for `list`. A launch must match every filter. */
export type ListOptions = z.infer<typeof listSchema>;

/** A launch as `list` returns it. */
export type Listed = Result & {
  /** Pass this as `after` to list the launches that follow this one. */
  cursor: string;
};

export const memoSchema = z.object({ repo, owner, labels });

export const parseListOptions = (input: unknown) => parse(listSchema, input, toInvalidRequest);

export function matchesFilter(launch: z.infer<typeof memoSchema> & Partial<Result>, filter: ListOptions): boolean {
  return (
    (filter.state === undefined || launch.state === filter.state) &&
    (filter.owner === undefined || launch.owner === filter.owner) &&
    (filter.repo === undefined || repoIdentity(launch.repo ?? '') === repoIdentity(filter.repo)) &&
    Object.entries(filter.labels ?? {}).every(([name, value]) => launch.labels[name] === value)
  );
}
