import { LaunchFailure } from '../../contract/failure.ts';
import { isSafeForTokens, urlOf, webAddressOf, type ForgeRepository } from '../../contract/forge.ts';
import { mask } from '../../contract/mask.ts';
import type { Pushed } from '../../contract/operations.ts';
import { describeApiError, githubApi, nameOf, statusOf } from '../credentials/github.ts';
import { plainTokenOf } from '../credentials/static-token.ts';
import { isManaged, nameSource } from '../credentials/policy.ts';
import { sourceFor } from '../credentials/sources.ts';
import { inherited } from '../env/filter.ts';
import { checkoutOf, type Run } from '../context/run-context.ts';
import { refused, type Destination } from './push-plan.ts';

type Open = (title: string, body: string | undefined) => Promise<Pushed['pullRequest']>;

/** Fails, before anything is pushed, where no pull request could be opened. Returns what finds or opens it. */
export async function preparePullRequest(run: Run, { remote, branch }: Destination): Promise<Open> {
  const { id, host, record } = run;
  const [repository, source] = [webAddressOf(record.origin ?? ''), webAddressOf(remote)];
  if (!repository || !source || repository.path.split('/').length !== 2 || !isSafeForTokens(urlOf(repository))) {
    throw refused(`${record.origin ?? remote} is not the address of a GitHub repository.`, 'Leave --open-pr out.');
  }
  await tokenFor(run, repository);

  return async (title, body) => {
    const request = await githubApi(repository, sourceFor(host.config, repository));
    const headers = { authorization: `Bearer ${await tokenFor(run, repository)}` };
    const common = { ...nameOf(repository), headers, head: `${source.path.split('/', 1).join()}:${branch}` };
    const find = async () => {
      const [open] = (await request('GET /repos/{owner}/{repo}/pulls', { ...common, state: 'open' })).data;
      return open && { number: open.number, url: open.html_url, isNew: false };
    };
    const create = async () => {
      if (run.request.contribution) throw new Error("the contribution's own is not open, and a second is not made");
      const base = checkoutOf(run).base.branch;
      const { data } = await request('POST /repos/{owner}/{repo}/pulls', { ...common, base, title, body });
      return { number: data.number, url: data.html_url, isNew: true };
    };
    try {
      return (await find()) ?? (await create());
    } catch (error) {
      // Someone may have opened it in between.
      const found = statusOf(error) === 422 ? await find().catch(() => undefined) : undefined;
      if (found) return found;
      const isDenied = [401, 403, 404].includes(statusOf(error) ?? 0);
      const from = isDenied
        ? ` The token for ${repository.host} came from ${isManaged(run) ? nameSource(run) : "the worker's own login"}.`
        : '';
      const reason = mask(describeApiError(error), host.secrets()).replace(/\.?$/, '.');
      throw new LaunchFailure(
        isDenied ? 'AUTH_FAILED' : 'PUSH_FAILED',
        `The work is pushed, but no pull request was opened: ${reason}${from}`,
        {
          hint: `Mend the cause. \`slipway push ${id} --open-pr\` then only opens it.`,
        },
      );
    }
  };
}

/** Under `inherit` it is the worker's own login: gh's variables, gh's stored one, or else git's. */
async function tokenFor(run: Run, repository: ForgeRepository): Promise<string> {
  const { host, signal } = run;
  if (isManaged(run)) return (await host.sources.credentialFor({ repository, rights: 'write' })).token;
  const plain = plainTokenOf(run);
  if (plain) return plain.token;
  const env = { ...inherited(host.plainEnv), GIT_TERMINAL_PROMPT: '0', GIT_ASKPASS: '' };
  const ask = async (argv: [string, ...string[]], input?: string) =>
    (await host.machine.run({ argv, input, env, signal, cwd: '/', stallMs: 30_000 })).stdout;
  const names =
    repository.host === 'github.com'
      ? ['GH_TOKEN', 'GITHUB_TOKEN']
      : ['GH_ENTERPRISE_TOKEN', 'GITHUB_ENTERPRISE_TOKEN'];
  const token =
    names.map((name) => host.plainEnv[name]).find(Boolean) ??
    /^\S+(?=\n?$)/.exec(await ask(['gh', 'auth', 'token', '--hostname', repository.host]))?.[0] ??
    /^password=(.+)$/m.exec(await ask(['git', 'credential', 'fill'], `url=${urlOf(repository)}\n\n`))?.[1];
  if (token === undefined) {
    throw new LaunchFailure(
      'AUTH_FAILED',
      `The worker has no login for the API of ${repository.host}. Nothing was pushed.`,
      {
        hint: `Run \`gh auth login\` as its user, or set ${names[0] ?? ''} for it.`,
      },
    );
  }
  host.sources.remember(token);
  return token;
}
