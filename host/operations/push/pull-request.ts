import { LaunchFailure } from '../../../contract/failure.ts';
import { isSafeForTokens, toHttpRepository, urlOf } from '../../../contract/forge.ts';
import { mask } from '../../../contract/mask.ts';
import type { Pushed } from '../../../contract/operations.ts';
import type { RunContext } from '../../context/run-context.ts';
import { describeApiError, githubApi, isForgeUnavailable, nameOf, statusOf } from '../../credentials/github.ts';
import { sourceFor } from '../../credentials/sources.ts';
import type { WorkerSettings } from '../../env/worker-settings.ts';
import { FORGE_HINT } from '../../git/refusal.ts';
import { checkoutOf } from '../../records/run-state.ts';
import { toApiRepository } from './api-repository.ts';
import { pushRefused, type PushDestination } from './destination.ts';

export interface PullRequestDependencies extends WorkerSettings {
  /** The values to mask in the forge's error messages. */
  secrets: () => string[];
}

export interface PullRequests {
  /** Throws unless the host has GitHub's API, and accepts the token. Call it before the push. */
  check: () => Promise<void>;
  findOrOpen: (title: string, body: string | undefined) => Promise<Pushed['pullRequest']>;
}

interface ListedPull {
  head?: { ref?: string; label?: string; repo?: { full_name?: string } | null };
}

/** The calls with which a push finds or opens the pull request of its branch. */
export async function pullRequestsOf(
  { config, env, secrets }: PullRequestDependencies,
  { state, auth, signal, machine }: Pick<RunContext, 'state' | 'auth' | 'signal' | 'machine'>,
  { remote, branch }: PushDestination,
): Promise<PullRequests> {
  const { id, record } = state;
  const [repository, source] = [await toApiRepository(machine, record.origin ?? '', signal), toHttpRepository(remote)];
  if (!repository || !source || repository.path.split('/').length !== 2 || !isSafeForTokens(urlOf(repository))) {
    throw pushRefused(`${record.origin ?? remote} is not the address of a GitHub repository.`, 'Leave --open-pr out.');
  }
  const { host } = repository;
  const request = await githubApi(repository, sourceFor(config, repository), env, signal);
  const headOwner = source.path.split('/', 1).join();
  const parameters = async () => {
    const headers = { authorization: `Bearer ${await auth.apiToken(repository, signal)}` };
    return { ...nameOf(repository), headers, head: `${headOwner}:${branch}` };
  };
  type Parameters = Awaited<ReturnType<typeof parameters>>;

  async function find(common: Parameters) {
    const { data } = await request('GET /repos/{owner}/{repo}/pulls', { ...common, state: 'open', per_page: 100 });
    if (!Array.isArray(data)) throw new Error('the answer is no list of pull requests');
    // GitHub ignores a `head` filter that it cannot resolve, and then lists every pull request.
    const open = data.find((pull) => hasHead(pull, headOwner, branch));
    return open && { number: open.number, url: open.html_url, isNew: false };
  }

  async function create(common: Parameters, title: string, body: string | undefined) {
    if (state.request.contribution)
      throw new Error("the contribution's pull request is not open, and Slipway does not open a second one");
    const base = checkoutOf(state).base.branch;
    const { data } = await request('POST /repos/{owner}/{repo}/pulls', { ...common, base, title, body });
    return { number: data.number, url: data.html_url, isNew: true };
  }

  const reasonOf = (error: unknown) => mask(describeApiError(error), secrets()).replace(/\.?$/, '.');
  const tokenSource = `The token for ${host} came from ${auth.description}.`;

  return {
    async check() {
      await find(await parameters()).catch((error: unknown) => {
        signal.throwIfAborted();
        const message = `The API of ${host} did not list the pull requests: ${reasonOf(error)} Nothing was pushed.`;
        if (isForgeUnavailable(error)) throw new LaunchFailure('FORGE_UNAVAILABLE', message, { hint: FORGE_HINT });
        if (isDenied(error)) {
          const hint =
            'Check that the token may read and write pull requests. If the host is not GitHub, leave --open-pr out.';
          throw new LaunchFailure('AUTH_FAILED', `${message} ${tokenSource}`, { hint });
        }
        throw pushRefused(
          `${host} does not have GitHub's API.`,
          'Leave --open-pr out, and open the pull request there.',
        );
      });
    },

    async findOrOpen(title, body) {
      const common = await parameters();
      try {
        return (await find(common)) ?? (await create(common, title, body));
      } catch (error) {
        // Someone may have opened it between the two calls.
        const found = statusOf(error) === 422 ? await find(common).catch(() => undefined) : undefined;
        if (found) return found;
        const message = `The work is pushed, but no pull request was opened: ${reasonOf(error)}`;
        const hint = `Fix the cause, and run \`slipway push ${id} --open-pr\` again. That only opens the pull request.`;
        if (isDenied(error)) throw new LaunchFailure('AUTH_FAILED', `${message} ${tokenSource}`, { hint });
        throw new LaunchFailure('PUSH_FAILED', message, { hint });
      }
    },
  };
}

function hasHead({ head }: ListedPull, owner: string, branch: string): boolean {
  const [headOwner] = (head?.repo?.full_name ?? head?.label ?? '').split(/[/:]/);
  return head?.ref === branch && headOwner?.toLowerCase() === owner.toLowerCase();
}

/** Whether GitHub's API refused the token. It answers 404 for a private repository, and always in JSON. */
function isDenied(error: unknown): boolean {
  const isJson = typeof (error as { response?: { data?: unknown } }).response?.data === 'object';
  const status = statusOf(error);
  return !isForgeUnavailable(error) && (status === 401 || status === 403 || (status === 404 && isJson));
}
