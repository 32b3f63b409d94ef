import { expect, test } from '@jest/globals';
import { parseRepoConfig } from '../../contract/parse-request.ts';
import { launchScript, resumeScript } from '../support/branches.ts';
import { cloneWith } from '../support/checkouts.ts';
import { describeOn } from '../support/executors.ts';
import { git, sampleRemote, writeFiles } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { until } from '../support/wait.ts';

const site = useInProcessSite({ config: () => ({ repoConfig: [`${site.root}/listed/*`] }) });
const FILE = 'setup: echo "setup $A $B"\nenv: { A: file, B: file }\nprotect: [ci]\nnetwork: { allow: [example.com] }\n';

function withFile(text: string, remote = site.remote()) {
  return { ...remote, main: remote.commit('refs/heads/main', { '.slipway.yaml': text }, remote.main) };
}

describeOn(['local'])('.slipway.yaml on $executor', ({ on, executor }) => {
  test("comes from the base and not from a pull request, and fills the request's gaps", async () => {
    const remote = withFile(FILE);
    remote.commit('refs/pull/8/head', { '.slipway.yaml': 'setup: echo fork\n' }, remote.main);
    const result = await site.run({
      ...on(site, remote),
      pr: 8,
      repoConfig: true,
      env: { B: 'request' },
      agent: sh('echo $A'),
    });
    const fields = ['setup', 'env.A', 'protect', ...(executor === 'sandbox' ? ['network.allow'] : [])];
    expect([result.repoConfig?.commit, result.repoConfig?.fields.toSorted()]).toEqual([remote.main, fields.toSorted()]);
    expect(await site.log(result.id)).toBe('setup file request\nfile\n');
  });
});

test('it is read only when asked for, or for a repository that the worker lists', async () => {
  const [other, listed] = [withFile(FILE), withFile(FILE, sampleRemote(`${site.root}/listed/app.git`))];
  const id = site.id();
  const drafts = [{ repo: other.path }, { repo: listed.path, id }, { repo: listed.path, repoConfig: false }];
  const results = await Promise.all(drafts.map((draft) => site.run(draft)));
  expect(await Promise.all(results.map((result) => site.log(result.id)))).toEqual(['', 'setup file file\n', '']);
  const { failure } = await (await site.slipway.get(results[0]?.id ?? '').startResume({ repoConfig: true })).result();
  expect(failure).toMatchObject({ code: 'SELECTION_CHANGED', hint: expect.stringContaining('--sync') });
});

test("`protect` adds up, the agent's edit of the file changes nothing, and a sync reads the new base's", async () => {
  const remote = withFile(FILE);
  const draft = { repo: remote.path, repoConfig: true, protect: ['docs'] };
  const launch = await launchScript(
    site,
    draft,
    'echo "setup: echo agent" >.slipway.yaml; git commit -qam Edit; touch ci docs',
  );
  await resumeScript(launch, 'git checkout -q HEAD~ .slipway.yaml');
  await expect(launch.push()).rejects.toMatchObject({ message: expect.stringContaining('ci, docs') });
  withFile('setup: echo newer\n', remote);
  await resumeScript(launch, 'true', { sync: true });
  expect(await site.log(launch.id)).toBe('setup file file\nsetup file file\nnewer\n');
});

test('a resume can drop its check, until another gives one', async () => {
  const { path: repo } = withFile('check: { script: "false" }');
  const { id, failure } = await site.run({ repo, repoConfig: true });
  const results = [];
  for (const changes of [{ without: ['check' as const] }, { check: { timeout: '1m' } }, { check: { script: 'true' } }])
    results.push(await (await site.slipway.get(id).startResume(changes)).result());
  expect(failure?.code).toBe('CHECK_FAILED');
  expect(results.map(({ state, check, repoConfig }) => [state, check?.passed, repoConfig?.fields])).toEqual([
    ['completed', undefined, []],
    ['completed', undefined, []],
    ['completed', true, []],
  ]);
});

test("its warm script gets spares, and its setup runs behind a prepare script's gate", async () => {
  const { path: repo } = withFile(
    'warm: { script: echo W=warm >>"$SLIPWAY_ENV" }\nsetup: echo "$W $A"\nenv: { A: file }',
  );
  const prepare = 'git clone -q {{repository.clone_url}} .\n{{repository.setup_script}}\necho after';
  expect(await site.log((await site.run({ repo, repoConfig: true, prepare })).id)).toBe('warm file\nafter\n');
  const { id } = await until(async () => {
    const result = await site.run({ repo, repoConfig: true });
    return result.warm?.spare && !result.warm.ran && result;
  });
  expect(await site.log(id)).toBe('warm file\n');
});

test('it may be saved as UTF-16 with CRLF, and a mistake names the file and the field', async () => {
  const repo = cloneWith(site.remote(), site.path());
  const launchWith = (files: Record<string, string | Buffer>) => {
    git(repo, 'rm', '-q', '--ignore-unmatch', '.slipway.yaml');
    writeFiles(repo, files);
    git(repo, 'add', '.');
    git(repo, 'commit', '-qm', 'Edit');
    return site.run({ repo, repoConfig: true });
  };
  const saved = Buffer.from('\uFEFF# Defaults\r\ncleanup:\r\nsetup: |\r\n  echo é\r\n', 'utf16le').swap16();
  expect(await site.log((await launchWith({ '.slipway.yaml': saved })).id)).toBe('é\n');
  expect((await launchWith({ '.slipway.yaml': 'setpu: x' })).failure).toMatchObject({
    ...{ code: 'INVALID_CONFIG', field: 'setpu', hint: expect.stringContaining('setup') },
    message: expect.stringMatching(/^\.slipway\.yaml at \w{12}: setpu: is not a field/),
  });
  expect(await launchWith({ '.slipway.yml': FILE })).toMatchObject({
    repoConfig: { fields: [] },
    warnings: [expect.stringContaining('.slipway.yml')],
  });
});

test.each(['secrets', 'setupSecrets', 'credentials', 'executor', 'prepare', 'trusted', 'agent'])(
  'it cannot set %s',
  (field) => {
    expect(() => parseRepoConfig({ [field]: 'x' })).toThrow(`${field}: cannot be set by a repository.`);
  },
);

test('a recreated workspace and a rerun keep the file that the launch started with', async () => {
  const remote = withFile('setup: echo first');
  const launch = await launchScript(site, { repo: remote.path, repoConfig: true, keep: 'never' }, 'true');
  withFile('setup: echo second', remote);
  await resumeScript(launch, 'true');
  await resumeScript(launch, 'true', { sync: true });
  const { id } = await (await launch.rerun()).result();
  expect([await site.log(launch.id), await site.log(id)]).toEqual(['first\nfirst\nsecond\n', 'first\n']);
});
