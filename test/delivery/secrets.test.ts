import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { cloneOf, edit, finished, refusal } from '../support/gate.ts';
import { git, stateOf, writeFiles } from '../support/git.ts';
import { filesHolding } from '../support/managed.ts';
import { useInProcessSite } from '../support/site.ts';

const TOKEN = 'npm_Zq81xLw04TbnR7vKe52Ya';
const MODEL_KEY = 'sk-ant-Hc73PdU9sWm1oGf6';
const SPELLINGS = [TOKEN, MODEL_KEY, btoa(TOKEN).slice(0, -4)];
const secrets = ['NPM_TOKEN'];

const site = useInProcessSite({
  env: { NPM_TOKEN: TOKEN, ANTHROPIC_API_KEY: MODEL_KEY },
  config: () => ({ secrets }),
});

/** Expects no secret in these values, nor in the launch's record and the saved results of its operations. */
function expectNoSecret(id: string, ...values: unknown[]) {
  const text = JSON.stringify(values);
  expect(SPELLINGS.filter((secret) => text.includes(secret))).toEqual([]);
  expect(filesHolding(site.home.launch(id), SPELLINGS).filter((path) => path.endsWith('.json'))).toEqual([]);
}

describeOn(ACROSS_MACHINES)('on $executor', ({ on }) => {
  test('a secret in a file is warned of, and is committed or pushed only with `allow`', async () => {
    const remote = site.remote();
    const into = cloneOf(site, remote);
    const script = 'echo "token=$NPM_TOKEN" > .npmrc; echo fine >fine.txt';
    const { launch, result, branch } = await finished(site, { ...on(site, remote), secrets }, script);
    const warning = 'The work adds a secret, in .npmrc.';
    expect(result.warnings).toEqual([warning]);

    const objects = () => [remote.git('for-each-ref'), remote.git('count-objects'), git(into, 'count-objects', '-v')];
    const before = [stateOf(into), objects()];
    const pushed = await refusal(launch.push({ allow: ['filtered', 'conflicts', 'protected', 'settings'] }));
    const applied = await refusal(launch.apply({ into }));
    expect([pushed.message, applied.message]).toEqual([
      `${warning} Nothing was pushed.`,
      `${warning} Nothing was applied.`,
    ]);
    expect(pushed.hint).toContain('add --allow secrets.');
    expect([stateOf(into), objects()]).toEqual(before);

    expect((await launch.apply({ into, uncommitted: true })).warnings).toEqual([warning]);
    expect([readFileSync(join(into, '.npmrc'), 'utf8'), git(into, 'rev-parse', 'HEAD')]).toEqual([
      `token=${TOKEN}\n`,
      remote.main,
    ]);
    expect((await launch.push({ allow: ['secrets'] })).warnings).toEqual([warning]);
    expect(remote.git('show', `${branch}:.npmrc`)).toBe(`token=${TOKEN}`);
    expectNoSecret(launch.id, result, pushed.hint, applied.hint);
  });

  test("a secret that is only in the agent's commits stops `commits`, and a plain push leaves it behind", async () => {
    const remote = site.remote();
    const script = `
      commit() { git add -A; git -c user.name=A -c user.email=a@example.com commit -qm "$1"; }
      echo $NPM_TOKEN >leak; touch "name-$NPM_TOKEN"; commit Add
      echo more >>leak; commit Change
      rm leak name-*; echo fine >fine.txt; commit "Remove $NPM_TOKEN"; git rev-parse HEAD`;
    const { launch, result, branch } = await finished(site, { ...on(site, remote), secrets }, script);
    const last = (await site.log(launch.id)).slice(0, 12);
    const files = "*** (in the agent's commits), leak (in the agent's commits)";
    const warning = `The work adds a secret, in ${files}, the message of commit ${last}.`;
    expect(result.warnings).toEqual([warning]);
    const { message, hint } = await refusal(launch.push({ commits: true }));
    expect([message, hint]).toEqual([`${warning} Nothing was pushed.`, expect.stringContaining('without --commits')]);
    expect((await launch.push()).warnings).toEqual([]);
    expect(remote.git('ls-tree', '--name-only', branch)).toContain('fine.txt');
    expect(remote.git('cat-file', '--batch-all-objects', '--batch')).not.toContain(TOKEN);
    expectNoSecret(launch.id, result);
  });
});

test('a secret is found in base64, names, links, binary and large files, and so is a model key', async () => {
  const script = `
    printf 'me:%s' $NPM_TOKEN | base64 | fold -w 10 >auth
    printf '\\0\\377%s\\0' $NPM_TOKEN >binary
    { head -c 4259830 /dev/zero | tr '\\0' x; echo $NPM_TOKEN; } >large
    ln -s /run/$NPM_TOKEN link
    echo $ANTHROPIC_API_KEY >model
    mkdir x y; touch x/$NPM_TOKEN.txt y/$(printf %s $NPM_TOKEN | base64); echo fine >fine.txt`;
  const { launch, result } = await finished(site, { repo: site.remote().path, secrets }, script);
  const warning = 'The work adds a secret, in x/***, y/***, auth, binary, large, link, model.';
  expect(result.warnings).toEqual([warning]);
  expect(result.snapshot?.files.slice(-2).map(({ path }) => path)).toEqual(['x/***', 'y/***']);
  expect((await refusal(launch.push())).message).toBe(`${warning} Nothing was pushed.`);
  expectNoSecret(launch.id, result, await launch.push({ allow: ['secrets'] }));
});

test("a secret in a name is masked in setup's files, filtered files and nested repositories too", async () => {
  const setup = 'touch $(printf %s $NPM_TOKEN | base64)';
  const script = `echo '*.key filter=crypt' >.gitattributes; touch $NPM_TOKEN.key; git init -q nested-$NPM_TOKEN`;
  const { launch, result } = await finished(site, { repo: site.remote().path, secrets, setup }, script);
  expect(result.snapshot?.omitted).toEqual(['***']);
  expect((await refusal(launch.push({ allow: ['secrets'] }))).message).toMatch(/git filter.*: \*\*\*\. Nothing/);
  const pushed = await launch.push({ allow: ['secrets', 'filtered'] });
  expect(pushed.warnings.join()).not.toContain('changed since its snapshot');
  expectNoSecret(launch.id, result, pushed);
});

test('a secret that the repository had may stay or move, but not be copied or put into the message', async () => {
  const remote = site.remote();
  remote.commit('refs/heads/main', { stays: `${TOKEN}\n`, moves: `key=${MODEL_KEY}\n` }, remote.main);
  const script = 'echo more >>stays; git mv moves moved; git commit -qam Edit';
  const { launch, result, branch } = await finished(site, { repo: remote.path, secrets }, script);
  expect(result.warnings).toEqual([]);
  expect((await refusal(launch.push({ message: `Use ${TOKEN}` }))).message).toContain('in the commit message.');

  expect((await edit(launch, 'cp stays copy')).warnings).toEqual(['The work adds a secret, in copy.']);
  await refusal(launch.push());
  await edit(launch, 'rm copy');
  expect((await launch.push({ commits: true })).warnings).toEqual([]);
  expect(remote.git('show', `${branch}:moved`)).toBe(`key=${MODEL_KEY}`);
});

test("a secret in the user's uncommitted work does not count as one that origin has", async () => {
  const remote = site.remote();
  const middle = 'line\n'.repeat(8);
  remote.commit('refs/heads/main', { config: `token=\n${middle}` }, remote.main);
  const repo = cloneOf(site, remote);
  writeFiles(repo, { config: `token=${TOKEN}\n${middle}` });
  const script = 'head -1 config >copy; echo end >>config; git add -A; git commit -qm Copy';
  const { launch } = await finished(site, { repo, executor: 'worktree', dirty: true }, script);
  expect((await refusal(launch.push({ commits: true }))).message).toContain('a secret, in copy.');
});
