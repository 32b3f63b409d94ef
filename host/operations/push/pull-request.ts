import type { Config } from '../../../contract/config.ts';
import { LaunchFailure } from '../../../contract/failure.ts';
import { isSafeForTokens, toHttpRepository, urlOf } from '../../../contract/forge.ts';
import { mask } from '../../../contract/mask.ts';
import type { Pushed } from '../../../contract/operations.ts';
import type { RunContext } from '../../context/run-context.ts';
import { describeApiError, githubApi, nameOf, statusOf } from '../../credentials/github.ts';
import { sourceFor } from '../../credentials/sources.ts';
import { checkoutOf } from '../../records/run-state.ts';
import { pushRefused, type PushDestination } from './destination.ts';

export interface PullRequestDependencies {
  config: Config;
  /** The values to mask in the forge's error messages. */
  secrets: () => string[];
}

type OpenPullRequest = (title: string, body: string | undefined) => Promise<Pushed['pullRequest']>;

/** Checks, before the push, that a pull request could be opened. Returns a function that finds or opens it. */
export async function preparePullRequest(
  { config, secrets }: PullRequestDependencies,
  { state, auth, signal }: Pick<RunContext, 'state' | 'auth' | 'signal'>,
  { remote, branch }: PushDestination,
): Promise<OpenPullRequest> {
  const { id, record } = state;
  const [repository, source] = [toHttpRepository(record.origin ?? ''), toHttpRepository(remote)];
  if (!repository || !source || repository.path.split('/').length !== 2 || !isSafeForTokens(urlOf(repository))) {
    throw pushRefused(`${record.origin ?? remote} is not the address of a GitHub repository.`, 'Leave --open-pr out.');
  }
  await auth.apiToken(repository, signal);

  return async (title, body) => {
    const request = await githubApi(repository, sourceFor(config, repository));
    const headers = { authorization: `Bearer ${await auth.apiToken(repository, signal)}` };
    const common = { ...nameOf(repository), headers, head: `${source.path.split('/', 1).join()}:${branch}` };
    const find = async () => {
      const [open] = (await request('GET /repos/{owner}/{repo}/pulls', { ...common, state: 'open' })).data;
      return open && { number: open.number, url: open.html_url, isNew: false };
    };
    const create = async () => {
      if (state.request.contribution)
        throw new Error("the contribution's pull request is not open, and Slipway does not open a second one");
      const base = checkoutOf(state).base.branch;
      const { data } = await request('POST /repos/{owner}/{repo}/pulls', { ...common, base, title, body });
      return { number: data.number, url: data.html_url, isNew: true };
    };
    try {
      return (await find()) ?? (await create());
    } catch (error) {
      // Someone may have opened it between the two calls.
      const found = statusOf(error) === 422 ? await find().catch(() => undefined) : undefined;
      if (found) return found;
      const isDenied = [401, 403, 404].includes(statusOf(error) ?? 0);
      const tokenSource = isDenied ? ` The token for ${repository.host} came from ${auth.description}.` : '';
      const reason = mask(describeApiError(error), secrets()).replace(/\.?$/, '.');
      const message = `The work is pushed, but no pull request was opened: ${reason}${tokenSource}`;
      throw new LaunchFailure(isDenied ? 'AUTH_FAILED' : 'PUSH_FAILED', message, {
        hint: `Fix the cause, and run \`slipway push ${id} --open-pr\` again. That only opens the pull request.`,
      });
    }
  };
}
