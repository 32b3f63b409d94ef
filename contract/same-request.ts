import { milliseconds } from './duration.ts';
import { isMapping } from './parse.ts';
import { repoIdentity } from './repo.ts';
import { withDefaults, type LaunchInput } from './request.ts';

/**
 * Whether two requests ask for the same launch, ignoring the order of fields, explicit defaults and equivalent
 * spellings.
 */
export function isSameRequest(one: LaunchInput, other: LaunchInput): boolean {
  return canonical(one) === canonical(other);
}

function canonical(request: LaunchInput): string {
  // With `from`, the repository is the source's, whether or not the request repeats it.
  const full = withDefaults({ ...request, repo: request.from === undefined ? (request.repo ?? '') : '' });
  const timeouts = Object.values(full.timeouts).map((timeout) => timeout && milliseconds(timeout));
  const contribution = full.contribution && {
    ...full.contribution,
    sourceUrl: repoIdentity(full.contribution.sourceUrl),
  };
  const normalized = {
    id: undefined,
    executor: request.from === undefined ? full.executor : request.executor,
    repo: repoIdentity(full.repo),
    timeouts,
    contribution,
    secrets: full.secrets.toSorted(),
    setupSecrets: full.setupSecrets.toSorted(),
  };
  return JSON.stringify({ ...full, ...normalized }, (_, value: unknown) =>
    isMapping(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value,
  );
}
