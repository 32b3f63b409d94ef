// Kills of the worker in the steps that a request may add to a plain launch.
import { chmodSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { changesBetween } from '../support/branches.ts';
import { describeOn } from '../support/executors.ts';
import { useManagedSite } from '../support/managed.ts';
import { ROOT } from '../support/sandbox.ts';
import { sh } from '../support/site.ts';
import { awaitFile, linesOf, until } from '../support/wait.ts';

// The repositories are private, so a step that is done again needs its credential again.
const { site, github } = useManagedSite({ hasWorker: false, timing: { heartbeat: '3s' } });

describeOn(['local'])('a worker that is killed, on $executor', ({ on }) => {
  test('in a sync, a turn, a check or publishing, starts each script once, and pushes what passed once', async () => {
    const [held, release, companion] = [site.path(), site.path(), github().repository()];
    mkdirSync(held);
    // A launch in the sandbox executor is another user.
    chmodSync(held, 0o777);
    await site.startWorker({ program: [join(ROOT, 'test/support/holding-worker.js')], env: { HELD: held } });
    const points = [
      ...['syncWork', 'preparePublish', 'fetchCompanions', 'runCheck', 'publish'].map((step) => `unrecorded-${step}`),
      ...['after-runCheck', 'after-publish', 'during-check1', 'during-agent2'],
    ];

    const start = async (point: string) => {
      const [id, remote, starts] = [site.id(point), github().repository(), site.path()];
      const begin = (name: string) => `echo ${name} >>'${starts}'
        if [ during-${name} = ${point} ]; then touch '${held}/${id}'; ${awaitFile(release)}; fi`;
      const finish = {
        companions: { library: { repo: companion.url } },
        agent: sh(`turn=$(($(cat work || echo 0) + 1)); ${begin('agent$turn')}; echo $turn >work`),
        check: { attempts: 2, script: `touch litter; ${begin('check$(cat work)')}; grep -q 2 work` },
        publish: { branch: 'work' },
      };
      const isSync = point.endsWith('syncWork');
      const launch = await site.start({
        ...on(site, remote),
        id,
        ...(isSync ? { agent: sh('touch earlier') } : finish),
      });
      if (!isSync) return { launch, remote, starts, head: remote.main, files: ['A work'] };
      await launch.result();
      const head = remote.commit('refs/heads/main', { 'theirs.txt': '' }, remote.main);
      await launch.startResume({ ...finish, sync: true });
      return { launch, remote, starts, head, files: ['A earlier', 'A work'] };
    };
    const cases = await Promise.all(points.map(start));
    await until(() => cases.every(({ launch }) => existsSync(join(held, launch.id))));
    await site.killWorker();
    writeFileSync(release, '');
    await site.startWorker();

    for (const { launch, remote, starts, head, files } of cases) {
      const { id, failure, warnings, check, published } = await launch.result();
      expect({ id, failure, warnings, starts: linesOf(starts) }).toEqual({
        ...{ id, warnings: [] },
        starts: ['agent1', 'check1', 'agent2', 'check2'],
      });
      expect([
        remote.git('rev-parse', 'work', 'work^', 'work^{tree}'),
        changesBetween(remote.path, head, 'work'),
      ]).toEqual([[published?.commit, head, check?.tree].join('\n'), files]);
    }
  });
});
