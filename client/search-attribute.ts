// Temporal needs seconds to list ten thousand workflows, so the server should apply the filters of `list`. It can if the
// namespace has this search attribute. Everything also works without it.
import { defineSearchAttributeKey, type SearchAttributePair } from '@temporalio/common';
import { FILTER_ATTRIBUTE, type ListOptions } from '../contract/list.ts';
import { repoIdentity } from '../contract/repo.ts';
import { shortHash } from '../system/home.ts';
import { grpcCause, type Session } from './session.ts';

type Filter = Pick<ListOptions, 'repo' | 'owner' | 'labels'>;

const KEY = defineSearchAttributeKey(FILTER_ATTRIBUTE, 'KEYWORD_LIST');
const INVALID_ARGUMENT = 3;

/** Hashes need no escaping in a query. The client checks each result anyway, so a collision does no harm. */
function keywordsOf({ repo, owner, labels = {} }: Filter): string[] {
  const fields = [
    ['repo', repo && repoIdentity(repo)],
    ['owner', owner],
    ...Object.entries(labels).map((it) => ['label', ...it]),
  ];
  return fields
    .filter(([, value]) => value !== undefined)
    .map((field) => shortHash(JSON.stringify(field)).slice(0, 10));
}

/** The attribute of a launch with these fields. */
export function attributesOf(session: Session, launch: Filter | undefined): SearchAttributePair[] | undefined {
  return launch && session.usesFilterAttribute ? [{ key: KEY, value: keywordsOf(launch) }] : undefined;
}

/** Conditions for a list query. They let a run without the attribute through, such as a resume or a child workflow. */
export function conditionsFor(session: Session, filter: Filter): string[] {
  const matches = keywordsOf(filter).map((keyword) => `${FILTER_ATTRIBUTE} = '${keyword}'`);
  if (!session.usesFilterAttribute || matches.length === 0) return [];
  return [`((${matches.join(' AND ')}) OR ${FILTER_ATTRIBUTE} IS NULL)`];
}

/** Makes a call. If the server refuses the attribute, the session stops using it, and the call is made again. */
export async function orWithoutAttribute<T>(session: Session, call: () => Promise<T>): Promise<T> {
  const hasTried = session.usesFilterAttribute;
  try {
    return await call();
  } catch (error) {
    if (!hasTried || Number(grpcCause(error)?.code) !== INVALID_ARGUMENT) throw error;
    session.usesFilterAttribute = false;
    return call();
  }
}
