import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { cloneWith, launchThatRan } from '../support/checkouts.ts';
import { describeOn, ON_HOST } from '../support/executors.ts';
import { git, writeFiles } from '../support/git.ts';
import { startGithub, type Github } from '../support/github.ts';
import { LFS_ATTRIBUTES, lfsPointer } from '../support/lfs.ts';
import { writeProgram } from '../support/programs.ts';
import { useInProcessSite } from '../support/site.ts';
import { linesOf } from '../support/wait.ts';

const site = useInProcessSite();

let github: Github;
beforeAll(async () => {
  github = await startGithub(site.path('forge'), {});
  const helper = `!echo username=me; echo password=${github.personalToken()}; :`;
  git('/', 'config', '--file', `${site.root}/user/.gitconfig`, 'credential.helper', helper);
});
afterAll(() => github.close());

const lfsUrl = (name: string) => `${github.url}/stores/${name}.git/info/lfs`;
const lfsConfig = (name: string) => `[lfs]\n\turl = ${lfsUrl(name)}\n`;
/** The LFS servers that have got this content. */
const storesOf = (content: string) =>
  [...github.state.lfs.keys()].flatMap((key) => (key.endsWith(lfsPointer(content).oid) ? key.split(' ', 1) : []));

describeOn(ON_HOST)('on $executor', ({ on, executor }) => {
  test("LFS files go where the verified head's .lfsconfig says, and not the agent's", async () => {
    const remote = site.remote();
    remote.commit(
      'refs/heads/main',
      { '.gitattributes': LFS_ATTRIBUTES, '.lfsconfig': lfsConfig('head') },
      remote.main,
    );
    const draft = on(site, remote);
    const script = `echo ${executor} >new.bin; git config -f .lfsconfig lfs.url ${lfsUrl('agent')}`;
    const launch = await launchThatRan(site, draft, script);
    // A worktree's agent can write this file too.
    if (executor === 'worktree') writeFiles(draft.repo, { '.lfsconfig': lfsConfig('agent') });
    expect((await launch.push()).fileCount).toBe(2);
    expect(storesOf(`${executor}\n`)).toEqual(['stores/head']);
  });
});

test("a checkout's own lfs.url counts, and an LFS program that the agent adds is refused before it runs", async () => {
  const [remote, ran] = [site.remote(), site.path()];
  remote.commit('refs/heads/main', { '.gitattributes': LFS_ATTRIBUTES, '.lfsconfig': lfsConfig('head') }, remote.main);
  const repo = cloneWith(remote, site.path(), { 'lfs.url': lfsUrl('own') });
  const program = writeProgram(site.path(), 'program', `echo ran >>'${ran}'; cat`);
  const script = `echo own >new.bin; git config lfs.extension.x.clean '${program}'`;
  const launch = await launchThatRan(site, { repo, executor: 'worktree' }, script);
  for (const deliver of [() => launch.push(), () => launch.apply(), () => launch.apply({ uncommitted: true })]) {
    const message = expect.stringContaining('lfs.extension.x.clean');
    await expect(deliver()).rejects.toMatchObject({ code: 'UNSAFE_WORK', message });
  }
  git(repo, 'config', '--remove-section', 'lfs.extension.x');
  await launch.push();
  expect([storesOf('own\n'), linesOf(ran)]).toEqual([['stores/own'], []]);
});
