import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { createQuestions } from '../../agentctl/agents/questions.ts';
import { describeOn } from '../support/executors.ts';
import { acpAgent } from '../support/programs.ts';
import { useInProcessSite } from '../support/site.ts';

const SECRET = 'a-secret-of-the-worker';
const site = useInProcessSite({ env: { SOME_TOKEN: SECRET } });
const nextQuestion = async (id: string) => (await site.slipway.wait([id], { any: true }))[0];

describeOn(['local'])('permissions: ask, on $executor', ({ on }) => {
  test('a request waits for its own answer, capped and masked, and waiting is not idle', async () => {
    const launch = await site.start({
      ...on(site, site.remote()),
      agent: { ...acpAgent('execute', 'edit'), permissions: 'ask', prompt: 'Go' },
      env: { TITLE: `use ${SECRET} ${'x'.repeat(5000)}` },
      timeouts: { idle: '4s' },
    });
    const { question: first, activity } = await nextQuestion(launch.id);
    expect([first, first.input.length, activity?.state]).toEqual([
      { id: first.id, tool: 'execute', input: expect.stringMatching(/^use \*\*\* x+…$/), isCut: true },
      expect.closeTo(3990, -2),
      'needs-input',
    ]);
    // Nothing can be waited for here: the test is that nothing happens.
    await sleep(4200);
    expect(await launch.approve(first.id)).toEqual({ id: launch.id, question: first.id, approved: true });

    const { question: second } = await nextQuestion(launch.id);
    await expect(launch.deny(first.id)).rejects.toMatchObject({
      code: 'QUESTION_NOT_FOUND',
      hint: expect.stringContaining(second.id),
    });
    await launch.deny(second.id);
    const { state, agent, question } = await launch.result();
    expect([state, agent?.message, question]).toEqual([
      'completed',
      expect.stringContaining('allow_once reject_once'),
      undefined,
    ]);
  });
});

test('a question closes with its turn', async () => {
  const agent = { ...acpAgent('execute'), permissions: 'ask', prompt: 'Go' } as const;
  const launch = await site.start({ repo: site.remote().path, agent });
  const { question: first } = await nextQuestion(launch.id);
  await launch.send('Something else', { now: true });
  for await (const { result } of launch.watch()) if (result.question && result.question.id !== first.id) break;
  await expect(launch.approve(first.id)).rejects.toMatchObject({ code: 'QUESTION_NOT_FOUND' });
  const { state, question } = await launch.stop();
  expect([state, question]).toEqual(['stopped', undefined]);
});

test('of several open questions the oldest is shown, and one that is withdrawn is denied', async () => {
  const questions = createQuestions();
  const [first, second] = ['one', 'two'].map((input) => questions.ask({ tool: 'Bash', input }));
  expect(await questions.awaitChange(undefined)).toMatchObject({ question: { id: first.id } });
  const change = questions.awaitChange(first.id);
  questions.answer(first.id, true);
  expect(await change).toMatchObject({ question: { id: second.id } });
  second.withdraw();
  questions.answer(second.id, true);
  expect(await Promise.all([first.approved, second.approved, questions.awaitChange(second.id)])).toEqual([
    true,
    false,
    {},
  ]);
});
