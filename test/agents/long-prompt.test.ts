import { expect, test } from '@jest/globals';
import { parseRequest } from '../../contract/parse-request.ts';
import { useSite } from '../support/site.ts';

const COUNT = 'grep -c "^a line of the log$"';
const site = useSite({
  config: () => ({
    agents: {
      piped: { command: ['sh', '-c', COUNT] },
      // Like a model, it reads the file that its prompt points to.
      pointed: {
        command: ['sh', '-c', `${COUNT} "$(echo "$0" | sed -n 's/.* in the file \\(.*\\). Read all.*/\\1/p')"`],
        headless: ['{{prompt}}'],
      },
    },
  }),
});
const LINES = 14_000;
const prompt = `${'a line of the log\n'.repeat(LINES)}The last line\n`;

test.each(['piped', 'pointed'])('a prompt of 250 kB reaches the agent %s, and is in the history once', async (name) => {
  const { id, failure, snapshot } = await site.run({ repo: site.remote().path, agent: { name, prompt } });
  expect([failure, snapshot?.files, await site.log(id)]).toEqual([undefined, [], `${LINES}\n`]);
  expect((await site.payloads(id)).match(/The last line/g)).toHaveLength(1);
});

test('a prompt may have 256 KiB, and a request 448 KiB', () => {
  const request = (bytes: number, more = {}) => ({
    repo: '/repo',
    agent: { name: 'claude', prompt: 'x'.repeat(bytes) },
    ...more,
  });
  const script = 'x'.repeat(64 * 1024 - 100);
  const scripts = { setup: script, cleanup: script, prepare: script };
  expect(parseRequest(request(256 * 1024, scripts)).agent.prompt).toHaveLength(256 * 1024);
  expect(() => parseRequest(request(256 * 1024 + 1))).toThrow('agent.prompt');
  expect(() => parseRequest(request(256 * 1024, { ...scripts, env: { A: script } }))).toThrow(
    'over the limit of 458752',
  );
});
