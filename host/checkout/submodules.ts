import { join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { onForge, urlOf, webAddressOf } from '../../contract/forge.ts';
import { parseAddress, repoIdentity, withoutUser } from '../../contract/repo.ts';
import { isPullRequest } from '../../contract/request.ts';
import { quoted } from '../../contract/text.ts';
import { isManaged } from '../credentials/policy.ts';
import type { Run } from '../context/run-context.ts';
import { copyMirror } from './clone.ts';
import { GitFailure } from '../git/failure.ts';
import { isBehindLink } from '../git/folders.ts';
import { hasCommit, objectFormatOf, splitZ, type CallOptions, type Repository } from '../git/git.ts';
import { listedSubmodules } from '../git/listed-submodules.ts';
import { distrustMirror, withMirror, type Mirror, type Upstream } from '../cache/mirrors.ts';
import { packsOf } from '../git/objects.ts';
import { branchSource, FETCH, fetchArguments } from '../context/selection.ts';
import { listGitlinks } from '../git/working-tree.ts';

interface Submodule {
  name: string;
  path: string;
  commit: string;
}

type Visit = (run: Run, folder: string, url: string, submodule: Submodule) => Promise<void>;

const failsAs = 'SUBMODULE_FAILED';
const DEEPEST = 20;

/** The address comes from the repository, not from a person: git then refuses local paths and unusual transports. */
const FROM_A_REPOSITORY = { failsAs, env: { GIT_PROTOCOL_FROM_USER: '0' } } as const;

/**
 * Checks out the submodules of `folder`, and theirs, and returns their folders. `git submodule update` fetches and
 * checks out in one go, which would let the host's filters and line endings into the files.
 */
export function checkOutSubmodules(run: Run, folder: string): Promise<string[]> {
  return walk(run, folder, checkOutOne);
}

/** Whether the remote of each submodule that is in the workspace already accepts this launch. */
export function mayHaveSubmodules(run: Run): Promise<boolean> {
  const ask: Visit = async (_, __, url) => {
    await run.git.outside.reach(url, ['ls-remote', '--', url, 'HEAD'], {
      ...FROM_A_REPOSITORY,
      ...(await waysTo(run, url)),
    });
  };
  return walk(run, run.workspace, ask).then(Boolean, (error: unknown) => {
    if (error instanceof GitFailure) return false;
    throw error;
  });
}

async function walk(run: Run, folder: string, visit: Visit, depth = 0): Promise<string[]> {
  const parent = run.git.checkout(folder);
  const submodules =
    (await run.machine.kindOf(join(folder, '.gitmodules'))) === 'file' ? await listSubmodules(parent) : [];
  if (submodules.length === 0) return [];
  if (depth >= DEEPEST) throw failure(folder, `has submodules more than ${DEEPEST} levels deep.`);

  const paths = submodules.map(({ path }) => `:(literal)${path}`);
  await parent.run(['submodule', '--quiet', 'init', '--', ...paths], { failsAs });
  const folders = [];
  for (const submodule of submodules) {
    const setting = (key: string) => parent.ask(['config', '--get', `submodule.${submodule.name}.${key}`]);
    const url = await setting('url');
    if (url === undefined) throw failure(submodule.path, 'has no address in .gitmodules.');
    if ((await setting('update')) === 'none') continue;
    const path = await folderFor(run, folder, submodule);
    await visit(run, path, url, submodule);
    folders.push(path, ...(await walk(run, path, visit, depth + 1)));
  }
  if (depth === 0) await parent.run(['submodule', '--quiet', 'absorbgitdirs', '--', ...paths], { failsAs });
  return folders;
}

async function listSubmodules(repository: Repository): Promise<Submodule[]> {
  const declared = await repository.ask([
    'config',
    '-z',
    '--file',
    '.gitmodules',
    '--get-regexp',
    '^submodule\\..*\\.path$',
  ]);
  const names = new Map(
    splitZ(declared ?? '').map((entry) => {
      const [, name = '', path = ''] = /^submodule\.(.*)\.path\n([^]*)$/.exec(entry) ?? [];
      return [path, name];
    }),
  );
  return (await listGitlinks(repository)).flatMap(({ path, commit }) => {
    const name = names.get(path);
    return name === undefined ? [] : [{ name, path, commit }];
  });
}

/** Where case is ignored, a link can stand in for a submodule's folder, and lead out of the workspace. */
async function folderFor({ machine }: Run, parent: string, { path }: Submodule): Promise<string> {
  if (await isBehindLink(machine, parent, `${path}/.git`)) throw failure(path, 'lies behind a symbolic link.');
  return join(parent, path);
}

async function checkOutOne(run: Run, folder: string, url: string, { path, commit }: Submodule) {
  const { git, machine } = run;
  const repository = git.checkout(folder);
  if (
    !(await machine.kindOf(join(folder, '.git', 'config'))) &&
    (await machine.kindOf(join(folder, '.git'))) !== 'file'
  ) {
    await git.outside.run(['init', '--quiet', '--template=', objectFormatOf(commit), folder], { failsAs });
  }
  await repository.run(['config', '--replace-all', 'remote.origin.url', url], { failsAs });
  await repository.run(['config', '--replace-all', 'remote.origin.fetch', '+refs/heads/*:refs/remotes/origin/*'], {
    failsAs,
  });

  const what = `the submodule ${quoted(path)}`;
  const options = { ...FROM_A_REPOSITORY, ...(await waysTo(run, url)) };
  try {
    if (await isCacheable(run, folder)) await copyFromCache(run, folder, { url, name: what, options });
    else if (!(await hasCommit(repository, commit))) {
      await repository.reach(what, fetchArguments('origin', [branchSource('')]), options);
    }
    if (!(await hasCommit(repository, commit))) await repository.reach(what, [...FETCH, 'origin', commit], options);
  } catch (error) {
    if (!(error instanceof GitFailure)) throw error;
    throw LaunchFailure.from({
      ...error.toJSON(),
      hint: `${options.anonymouslyAt === undefined ? (error.hint ?? '') : UNLISTED} ${HINT}`,
    });
  }
  await repository
    .run(['switch', '--quiet', '--force', '--detach', commit], { failsAs, env: { GIT_LFS_SKIP_SMUDGE: '1' } })
    .catch(async (error: unknown) => {
      await distrustMirror(run, error, url);
      throw error;
    });
}

/** A container's own cache would be gone with it. A submodule that a script has made is fetched into as it stands. */
async function isCacheable({ place, machine, request }: Run, folder: string): Promise<boolean> {
  return !place.link && request.prepare === undefined && (await machine.kindOf(join(folder, '.git'))) === 'folder';
}

function copyFromCache(run: Run, folder: string, upstream: Pick<Upstream, 'url' | 'name' | 'options'>): Promise<void> {
  const gitDir = join(folder, '.git');
  const copy = async (mirror: Mirror) => {
    // A crash may have left half a copy.
    await run.machine.remove(packsOf(gitDir));
    await copyMirror(run, mirror, gitDir);
  };
  return withMirror(run, copy, { ...upstream, pulls: [], needsHead: false });
}

async function waysTo(run: Run, url: string): Promise<CallOptions> {
  const { request, record } = run;
  const web = webAddressOf(url);
  // Over HTTPS the broker decides.
  const isMoved = isManaged(run) && web && !onForge(url) && web.host === onForge(record.origin ?? '')?.host;
  const address = isMoved ? `${urlOf(web)}.git` : url;
  const at = (other: string) => ({ config: other === url ? {} : { [`url.${other}.insteadOf`]: url } });
  if (!isPullRequest(request) || request.trusted) return at(address);
  // A pull request can name any address as a submodule, and so have someone else's private code put in its workspace.
  if ((await listedSubmodules(run)).some((listed) => repoIdentity(listed) === repoIdentity(url))) return at(address);
  const rewritten = withoutUser(await run.git.rewritten(address));
  const anonymouslyAt = parseAddress(rewritten)?.scheme === 'ssh' ? address : rewritten;
  return { ...at(anonymouslyAt), anonymouslyAt };
}

const UNLISTED = 'Only the pull request names it, so it is fetched with no login.';
const HINT = '--no-submodules (submodules: false) launches without submodules.';

function failure(path: string, problem: string): LaunchFailure {
  return new LaunchFailure(failsAs, `The submodule ${quoted(path)} ${problem}`, { hint: HINT });
}
