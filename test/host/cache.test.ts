import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { createRequestCoalescer } from '../../host/cache/request-coalescer.ts';
import { createKeyedMutex } from '../../system/keyed-mutex.ts';
import { startForge, type Forge } from '../support/forge.ts';
import { git, type Remote } from '../support/git.ts';
import { pileUpPacks } from '../support/packs.ts';
import { sh, useInProcessSite, useSite } from '../support/site.ts';
import { until } from '../support/wait.ts';

const site = useInProcessSite();
/** Only a worker repacks and evicts mirrors. */
const temporalSite = useSite({ config: () => ({ cache: { maxSize: '1.3MB' } }) });
let forge: Forge;
let refusedPath: string | undefined;
beforeAll(async () => {
  forge = await startForge(site.remotes, {
    intercept: ({ url = '' }, response) => url.includes(refusedPath ?? '\0') && Boolean(response.writeHead(401).end()),
  });
});
afterAll(() => forge.close());
const urlOf = ({ path }: Remote) => `${forge.url}/${basename(path)}`;

/** About half a megabyte, however it is packed. */
function heavyRemote() {
  const remote = site.remote();
  const main = remote.commit('refs/heads/main', { heavy: randomBytes(500_000).toString('base64') }, remote.main);
  return { ...remote, main };
}

describe('a fetch', () => {
  function callers() {
    const rounds = createRequestCoalescer<string, string>(createKeyedMutex());
    const held: (() => void)[] = [];
    const ask = (want: string, party = 'same', signal = new AbortController().signal) =>
      rounds({
        ...{ lockKey: 'mirror', groupKey: party, request: want, wait: { subject: 'a fetch', signal } },
        async work(wants) {
          await new Promise<void>((resolve) => held.push(resolve));
          signal.throwIfAborted();
          return wants.join();
        },
      });
    return { ask, begun: () => until(() => held[0]), finish: async () => (await until(() => held.shift()))() };
  }

  test('is shared by those who have the same credential, and asked before it began', async () => {
    const { ask, begun, finish } = callers();
    const first = ask('a');
    await begun();
    const later = [ask('b'), ask('c', 'other'), ask('d')];
    for (let round = 0; round < 3; round++) await finish();
    expect(await Promise.all([first, ...later])).toEqual(['a', 'b,d', 'c', 'b,d']);
  });

  test('whose launch is stopped is done again for the others', async () => {
    const { ask, begun, finish } = callers();
    const stop = new AbortController();
    const answers = Promise.allSettled([ask('a', 'same', stop.signal), ask('b')]);
    await begun();
    stop.abort();
    for (let round = 0; round < 2; round++) await finish();
    expect(await answers).toMatchObject([{ status: 'rejected' }, { value: 'b' }]);
  });

  test('that launches share sends each object once, and gives each only its own pull request', async () => {
    const remote = heavyRemote();
    const prs = [1, 2, 3, 4];
    const heads = prs.map((pr) => remote.commit(`refs/pull/${pr}/head`, { pr: String(pr) }, remote.main));
    const before = forge.sent;
    const results = await Promise.all([...prs, 99].map((pr) => site.run({ repo: urlOf(remote), pr })));
    expect(results.map(({ head, failure }) => head ?? failure?.step)).toEqual([...heads, 'fetchRef']);
    expect(forge.sent - before).toBeLessThan(600_000);
    const kept = results
      .slice(0, 4)
      .map(({ workspace }) => git(workspace, 'for-each-ref', '--format=%(refname)', 'refs/slipway'));
    expect(kept).toEqual(prs.map((pr) => `refs/slipway/pull/${pr}/head`));
  });
});

test('the cache drops what was used longest ago, and a workspace that came from it stays whole', async () => {
  const [old, used, added] = [heavyRemote(), heavyRemote(), heavyRemote()];
  const isCached = ({ path }: Remote) => existsSync(temporalSite.home.mirror(path));
  await temporalSite.run({ repo: used.path });
  const live = await temporalSite.slipway.launch({ repo: old.path, agent: sh('exec sleep 600') });
  for (const { path } of [used, added]) await temporalSite.run({ repo: path });
  await until(() => !isCached(old));
  expect([used, added].map(isCached)).toEqual([true, true]);
  expect(await live.exec(['git', 'fsck', '--full'])).toMatchObject({ exitCode: 0 });
  expect((await live.stop()).snapshot?.files).toEqual([]);
});

test('a mirror with many packs is repacked beside its launches, and loses nothing', async () => {
  const remote = temporalSite.remote();
  await temporalSite.run({ repo: remote.path });
  const { head, packs } = await pileUpPacks(temporalSite, remote);
  expect(packs()).toHaveLength(15);
  const agent = sh('git fsck --full');
  do expect(await temporalSite.run({ repo: remote.path, agent })).toMatchObject({ state: 'completed', head });
  while (packs().length > 2);
  expect(await temporalSite.run({ repo: remote.path, agent })).toMatchObject({ state: 'completed', head });
});

test('a submodule comes from the cache, but not for a caller that its remote refuses', async () => {
  const [parent, inner] = [site.remote(), heavyRemote()];
  const modules = `[submodule "lib"]\npath = lib\nurl = ${urlOf(inner)}\n`;
  parent.commit('refs/heads/main', { '.gitmodules': modules, lib: { submodule: inner.main } }, parent.main);
  const draft = { repo: urlOf(parent), keep: 'always', agent: sh('test -s lib/heavy') } as const;
  await site.run(draft);
  const before = forge.sent;
  expect((await site.run(draft)).state).toBe('completed');
  expect(forge.sent - before).toBeLessThan(20_000);

  refusedPath = basename(inner.path);
  const { failure, workspace = '' } = await site.run(draft);
  expect(failure?.code).toBe('AUTH_FAILED');
  expect(() => git(join(workspace, 'lib'), 'cat-file', '-e', inner.main)).toThrow();
});

test.each(['#', '?', '\\'])("an address that hides its host behind %s has no other repository's mirror", (sign) => {
  const mirrorOf = (user: string) => site.home.mirror(`https://${user}git.example.com/acme/app`);
  expect(mirrorOf('someone@')).toBe(mirrorOf(''));
  expect(mirrorOf(`other.example${sign}@`)).not.toBe(mirrorOf(''));
});
