import { parseAddress, repoIdentity, withoutUser } from '../../contract/repo.ts';
import { isUntrusted } from '../../contract/request.ts';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import { checkoutRemoteAccess } from '../git/checkout-remote.ts';
import type { CallOptions } from '../git/git.ts';
import { listSubmoduleUrls } from '../git/listed-submodules.ts';
import { branchMapping } from '../git/refspecs.ts';
import { submoduleBaseOf } from '../records/run-state.ts';

export type SubmoduleContext = WorkspaceTools & Pick<RunContext, 'state' | 'auth' | 'location'>;

/** The URLs of the submodules that the launch's base lists. A pull request cannot change these. */
export function listBaseSubmodules({ state, git, workspace }: Pick<RunContext, 'state' | 'git' | 'workspace'>) {
  const { record, runRecord } = state;
  const commit = record.checkout?.base.commit ?? branchMapping(runRecord.base ?? '').local;
  return listSubmoduleUrls(git, { folder: workspace, commit, origin: submoduleBaseOf(state) });
}

/** The options for a git command that contacts a submodule's remote: which URL to use, and whether it may log in. */
export async function submoduleAccess(run: SubmoduleContext, url: string): Promise<CallOptions> {
  const { request } = run.state;
  const optionsFor = (actualUrl: string): CallOptions => ({
    defaultErrorCode: 'SUBMODULE_FAILED',
    // The URL comes from a repository, not from a person. Git then refuses local paths and unusual transports.
    env: { GIT_PROTOCOL_FROM_USER: '0' },
    config: actualUrl === url ? {} : { [`url.${actualUrl}.insteadOf`]: url },
  });
  const address = run.auth.submoduleUrl(url);
  const isListed = async () =>
    (await listBaseSubmodules(run)).some((listed) => repoIdentity(listed) === repoIdentity(url));
  if (!isUntrusted(request) || (await isListed()))
    return { ...optionsFor(address), access: await checkoutAccessFor(run, url) };
  // A pull request can name any URL as a submodule. With a login, that would put private code into its workspace.
  const rewritten = withoutUser(await run.git.rewriteUrl(address));
  const anonymousUrl = parseAddress(rewritten)?.scheme === 'ssh' ? address : rewritten;
  return { ...optionsFor(anonymousUrl), anonymousUrl };
}

/** If `repo` is a checkout, a submodule on the host of its remote is reached as that remote is. */
async function checkoutAccessFor({ state, git, location }: SubmoduleContext, url: string) {
  const { ownRemote } = state.record;
  const host = parseAddress(url)?.host;
  // A remote machine is not given the checkout's settings, which may hold a login.
  if (!ownRemote || location.link || host === undefined || host !== parseAddress(ownRemote.url)?.host) return undefined;
  return checkoutRemoteAccess(git, ownRemote.checkout);
}
