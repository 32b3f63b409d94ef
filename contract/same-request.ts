import { milliseconds } from './duration.ts';
import { isMapping } from './parse.ts';
import { repoIdentity } from './repo.ts';
import { withDefaults, type LaunchRequest } from './request.ts';

/**
 * Whether two requests ask for the same launch, ignoring the order of fields, explicit defaults and equivalent
 * spellings.
 */
export function isSameRequest(one: LaunchRequest, other: LaunchRequest): boolean {
  return canonical(one) === canonical(other);
}

function canonical(request: LaunchRequest): string {
  const full = withDefaults(request);
  const timeouts = Object.values(full.timeouts).map((timeout) => timeout && milliseconds(timeout));
  const contribution = full.contribution && {
    ...full.contribution,
    sourceUrl: repoIdentity(full.contribution.sourceUrl),
  };
  const normalized = {
    id: undefined,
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
