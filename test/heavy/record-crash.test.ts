// A step writes the launch's record several times. Whichever write a crash prevents, the launch must end the same way.
import { existsSync, mkdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect } from '@jest/globals';
import { describeOn, slowTest } from '../support/executors.ts';
import { useManagedSite } from '../support/managed.ts';
import { ROOT } from '../support/sandbox.ts';
import { sh } from '../support/site.ts';
import { until } from '../support/wait.ts';

const { site, github } = useManagedSite({ hasWorker: false, timing: { heartbeat: '8s' } });
afterEach(() => site.killWorker());

const SLOW = 600_000;
const SUBJECTS = {
  'a private pull request, with a review': { pr: 7, publish: { review: 'review.json' } },
  'a private branch, with a push': { publish: { branch: 'work' } },
};

describeOn(['local'])('a worker that is killed, on $executor', ({ on }) => {
  for (const [name, subject] of Object.entries(SUBJECTS)) {
    const start = async (write: number) => {
      const [id, remote] = [site.id(`write-${write}`), github().repository()];
      const launch = await site.start({
        ...{ ...on(site, remote), ...subject, id },
        setup: 'echo setup',
        agent: sh(`echo agent; echo '{"body":"${id}"}' >review.json`),
        check: { script: 'echo check; touch litter' },
      });
      const outcome = async () => {
        const { state, failure, warnings, snapshot, head } = await launch.result();
        const reviews = github().state.reviews.filter(({ body }) => body.includes(id));
        const published = 'pr' in subject ? reviews.length : Number(remote.git('rev-list', '--count', 'main..work'));
        const isOnCommit = head === ('pr' in subject ? remote.pr : remote.main);
        return { id, state, failure, warnings, files: snapshot?.files, isOnCommit, published, log: await site.log(id) };
      };
      return { id, outcome };
    };

    slowTest(
      `before any write of the record loses nothing and repeats nothing, for ${name}`,
      async () => {
        const held = site.path();
        mkdirSync(held);
        await site.startWorker({ program: [join(ROOT, 'test/support/holding-worker.js')], env: { HELD: held } });
        const undisturbed = await (await start(0)).outcome();
        expect(undisturbed).toMatchObject({ state: 'completed', isOnCommit: true, published: 1 });
        expect(undisturbed.log).toBe('setup\nagent\ncheck\n');

        const cases = [];
        // The last write comes first, because a launch that is held may have a lock that later steps of others need.
        for (let write = statSync(join(held, `${undisturbed.id}.writes`)).size; write > 0; write--) {
          const started = await start(write);
          await until(() => existsSync(join(held, started.id)));
          cases.push(started);
        }
        await site.killWorker();
        await site.startWorker();
        for (const { id, outcome } of cases) expect(await outcome()).toEqual({ ...undisturbed, id });
      },
      SLOW,
    );
  }
});
