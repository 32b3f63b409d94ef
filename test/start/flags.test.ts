import { writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { sh, useSite } from '../support/site.ts';

const site = useSite();

test('the flags for starting points, checks and publishing reach the launch', async () => {
  const [remote, companion, id, schema] = [site.remote(), site.remote(), site.id(), site.path()];
  writeFileSync(schema, '\uFEFF{ "type": "integer" }\r\n');
  const first = await site.json([
    ...['run', '--id', id, '--repo', remote.path, '--commit', remote.root.slice(0, 8), '--check', 'true'],
    ...['--companion', `library=${companion.path}`, '--output-schema', `score.json=${schema}`, '--publish-branch'],
    ...['--', ...sh('echo 4 | tee work >score.json').command],
  ]);
  expect(first.value).toMatchObject({
    ...{ head: remote.root, companions: { library: { head: companion.main } }, outputValues: { 'score.json': 4 } },
    ...{ check: { passed: true }, published: { commit: remote.git('rev-parse', `slipway/${id}`) } },
  });

  const [rerun, from] = await Promise.all([
    site.json(['rerun', id, '--check', 'false']),
    site.cli(['run', '--from', id, '--', 'cat', 'work']),
  ]);
  expect([rerun.exitCode, rerun.value.rerunOf, rerun.value.head, from.stdout]).toEqual([3, id, remote.root, '4']);

  const { value } = await site.json(['resume', id, '--sync', 'base', '--no-check', '--no-publish', '--', 'true']);
  expect([value.state, value.sync.commit, value.published]).toEqual(['completed', remote.main, undefined]);
});
