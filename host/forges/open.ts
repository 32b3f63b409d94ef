import { LaunchFailure } from '../../contract/failure.ts';
import { isSafeForTokens, urlOf, type ForgeKind, type ForgeRepository } from '../../contract/forge.ts';
import { mask } from '../../contract/mask.ts';
import type { Machine } from '../../system/machine.ts';
import type { GitAuth } from '../credentials/git-auth.ts';
import { apiUrlOf, describeApiError, isForgeUnavailable, statusOf } from '../credentials/github.ts';
import { sourceFor } from '../credentials/sources.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import type { RunState } from '../records/run-state.ts';
import { toApiRepository } from './api-repository.ts';
import type { Forge } from './forge.ts';
import { GITEA_PAGING, giteaForge } from './gitea.ts';
import { GITHUB_PAGING, githubForge } from './github.ts';
import { GITLAB_PAGING, gitlabForge } from './gitlab.ts';
import { openRestApi, type RestOptions } from './rest.ts';

export interface ForgeDependencies extends WorkerSettings {
  /** The values to mask in the forge's error messages. */
  secrets: () => string[];
}

interface ForgeContext {
  state: RunState;
  auth: GitAuth;
  signal: AbortSignal;
  /** The worker's host. */
  machine: Machine;
}

/** The API of a launch's origin, with what a failure's message needs. */
export interface OpenForge extends Forge {
  /** Such as `GitHub`. */
  name: string;
  host: string;
  /** A sentence that says why a call failed, and where the token came from if it was refused. */
  explain: (error: unknown) => string;
}

const NAMES: Record<ForgeKind, string> = { github: 'GitHub', gitlab: 'GitLab', gitea: 'Gitea' };
const WELL_KNOWN: Record<string, ForgeKind | undefined> = {
  'gitlab.com': 'gitlab',
  'gitea.com': 'gitea',
  'codeberg.org': 'gitea',
};

export const FORGE_KIND_HINT =
  'If it is another kind of forge, say so with `forge` in the request or in its entry under `credentials`.';

export const NO_FORGE_HINT = `To reach a checkout's own remote, give \`repo\` as a URL, or use a worktree. ${FORGE_KIND_HINT}`;

/** Long enough to sit out two of GitHub's secondary rate limits. */
const PATIENT_WAIT_MS = 150_000;

/**
 * Undefined if origin's address is not that of a repository on a forge. It makes no call yet. A call for a run whose work
 * is ready to be published waits longer for a rate limit.
 */
export async function openForge(
  { config, env, secrets }: ForgeDependencies,
  run: ForgeContext,
): Promise<OpenForge | undefined> {
  const { state, auth, signal, machine } = run;
  const repository = await toApiRepository(machine, state.record.origin ?? state.request.repo, signal);
  if (!repository || !isSafeForTokens(urlOf(repository))) return undefined;
  const { host } = repository;
  const source = sourceFor(config, repository);
  const kind = state.request.forge ?? source?.forge ?? WELL_KNOWN[host] ?? 'github';
  const tokens: Partial<Record<string, Promise<string>>> = {};
  const token: RestOptions['token'] = (rights) => (tokens[rights] ??= auth.apiToken(repository, signal, rights));
  const apiUrl = (kind === 'github' ? apiUrlOf(repository, source) : source?.apiUrl)?.replace(/\/+$/, '');
  const { publication, end } = state.runRecord;
  const isPublishing = publication && !publication.isStopped && end?.result.state === 'completed';
  const maxWaitMs = isPublishing ? PATIENT_WAIT_MS : undefined;
  const forge = forgeOfKind(kind, repository, apiUrl, { token, env, signal, maxWaitMs });
  const name = NAMES[kind];
  const explain = (error: unknown) => {
    if (error instanceof LaunchFailure) return error.message;
    const reason = mask(describeApiError(error, name), secrets()).replace(/\.?$/, '.');
    return isDenied(error) ? `${reason} The token for ${host} came from ${auth.description}.` : reason;
  };
  return forge && { ...forge, name, host, explain };
}

function forgeOfKind(
  kind: ForgeKind,
  { scheme, host, path }: ForgeRepository,
  apiUrl: string | undefined,
  options: Pick<RestOptions, 'token' | 'env' | 'signal' | 'maxWaitMs'>,
): Forge | undefined {
  const parts = path.split('/');
  const [owner, repo] = parts.slice(-2);
  if (repo === undefined || (kind === 'github' && parts.length > 2)) return undefined;
  if (kind === 'gitlab') {
    const baseUrl = apiUrl ?? `${scheme}://${host}/api/v4`;
    // Groups can be nested, so only `apiUrl` shows that the server is installed below a path.
    const prefix = new URL(baseUrl).pathname.replace(/^\/|api\/v4$/g, '');
    const projectOf = (full: string) => (full.startsWith(prefix) ? full.slice(prefix.length) : full);
    return gitlabForge(
      openRestApi({ ...options, baseUrl, common: { id: projectOf(path) }, paging: GITLAB_PAGING }),
      projectOf,
    );
  }
  const baseUrl = apiUrl ?? [`${scheme}://${host}`, ...parts.slice(0, -2), 'api/v1'].join('/');
  const api = openRestApi({
    ...options,
    baseUrl,
    common: { owner, repo },
    paging: kind === 'github' ? GITHUB_PAGING : GITEA_PAGING,
  });
  return kind === 'github' ? githubForge(api) : giteaForge(api);
}

/** Whether an API refused the token. All three answer 404 for a private repository, and then in JSON. */
export function isDenied(error: unknown): boolean {
  const isJson = typeof (error as { response?: { data?: unknown } }).response?.data === 'object';
  const status = statusOf(error);
  return !isForgeUnavailable(error) && (status === 401 || status === 403 || (status === 404 && isJson));
}
