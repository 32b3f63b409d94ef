import { expect, test } from '@jest/globals';
import { finished, refusal } from '../support/gate.ts';
import { filesHolding, useManagedSite } from '../support/managed.ts';

const { site, github } = useManagedSite();

test('a managed token is refused by a later worker that never saw it, and no record or history has it', async () => {
  const remote = github().repository();
  const script = `
    token=$(echo url=${remote.url} | git credential fill | sed -n s/^password=//p)
    printf 'x-access-token:%s' $token | base64 >auth; mkdir cache; touch cache/$token`;
  const { launch, result } = await finished(site, { repo: remote.url }, script);
  const warning = 'The work adds a secret, in cache/***, auth.';
  expect(result.warnings).toEqual([warning]);

  await site.killWorker('SIGTERM');
  await site.startWorker();
  expect((await refusal(launch.push())).message).toBe(`${warning} Nothing was pushed.`);
  await launch.exec(['sh', '-c', 'ls cache >copy; rm -r auth cache']);
  const taken = await launch.snapshot();
  expect(taken.warnings).toEqual(['The work adds a secret, in copy.']);
  await refusal(launch.push());
  expect(remote.git('branch', '--format=%(refname:short)')).toBe('main');

  const tokens = github().state.minted.map(({ token }) => token);
  const seen = JSON.stringify([result, taken, await site.payloads(launch.id), site.workerLog()]);
  expect(tokens.filter((token) => seen.includes(token))).toEqual([]);
  expect(filesHolding(site.home.launch(launch.id), tokens).filter((path) => path.endsWith('.json'))).toEqual([]);
});
