import { writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { parseMessage } from '../../contract/messages.ts';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { PARROT } from '../support/programs.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { awaitFile, collect, isRunning, pidIn, until } from '../support/wait.ts';

/** Prints its options and the single words in its prompt. Its model responds only to the words `Heard` and `Finish`. */
const MODEL = `prompt=$(echo $(grep -xE '[A-Z][a-z]+')); case $prompt in *Heard*) echo "$ANSWER";; esac; echo "[$*] $prompt"
  case $prompt in *Finish*) echo "$ANSWER"; echo '{"type":"result"}';; *) sleep 600;; esac`;
const ANSWER = JSON.stringify({
  type: 'assistant',
  session_id: 's',
  message: { content: [{ type: 'text', text: 'Yes' }] },
});
const modelled = {
  format: 'claude' as const,
  command: ['sh', '-c', MODEL, '-'],
  resume: ['{{session}}'],
  env: { ANSWER },
};
const site = useInProcessSite({ config: () => ({ agents: { ...PARROT, modelled } }) });
/** Prints its message, or `first` in the first turn. */
const SAY = '{ grep . "${SLIPWAY_FEEDBACK:-/dev/null}" || echo first; }';
const untilLogHas = (id: string, text: string) => until(async () => (await site.log(id)).includes(text));

describeOn(ACROSS_MACHINES)('messages, on $executor', ({ on }) => {
  test("each gets a turn, in order; `now` ends the turn's processes and not setup's, and takes earlier ones along", async () => {
    const [release, server, child] = [site.path(), site.path(), site.path()];
    const launch = await site.slipway.launch({
      ...on(site, site.remote()),
      setup: `sleep 600 & echo $! >'${server}'`,
      agent: sh(`${SAY} | tee -a work; case $(tail -1 work) in
        first) setsid sleep 600 & echo $! >'${child}'; sleep 600;;
        urgent) ${awaitFile(release)};;
      esac`),
    });
    const [serverPid, childPid] = [await pidIn(server), await pidIn(child)];
    expect(await launch.send('$(earlier)')).toEqual({ id: launch.id, number: 1, waiting: 0 });
    await launch.send('urgent', { now: true });
    await untilLogHas(launch.id, 'urgent');
    // The agent can print before its start is recorded, and its messages count as waiting until then.
    await until(async () => (await launch.status()).waitingMessages === undefined);
    expect([isRunning(serverPid), isRunning(childPid)]).toEqual([true, false]);
    await launch.send('third');
    expect(await launch.send('fourth')).toMatchObject({ number: 4, waiting: 1 });
    expect((await launch.status()).waitingMessages).toBe(2);
    writeFileSync(release, '');

    const { state, undelivered, warnings } = await launch.result();
    expect([state, undelivered, warnings, isRunning(serverPid)]).toEqual(['completed', undefined, [], false]);
    const entries = await collect(launch.logEntries({ marks: true }));
    const log = entries.map(({ text, begins }) => (begins ? `[${begins.turn}] ` : text)).join('');
    expect(log).toBe('first\n[2] $(earlier)\nurgent\n[3] third\n[4] fourth\n');
    expect(await launch.diff()).toContain('+fourth');
    await expect(launch.send('late')).rejects.toMatchObject({
      code: 'MESSAGE_REFUSED',
      hint: expect.stringContaining(`slipway resume ${launch.id}`),
    });
  });
});

test('a message uses up no attempt, and what is checked last is the work of the last turn', async () => {
  const [inTurn, inCheck] = [site.path(), site.path()];
  const launch = await site.slipway.launch({
    repo: site.remote().path,
    agent: sh(`${awaitFile(inTurn)}; printf x >>work`),
    check: { attempts: 2, script: `echo "checking $(cat work)"; ${awaitFile(inCheck)}; test $(cat work) != xxx` },
  });
  await launch.send('during the turn');
  writeFileSync(inTurn, '');
  await untilLogHas(launch.id, 'checking');
  expect((await launch.status()).activity).toMatchObject({ state: 'checking', lastAction: 'checking xx' });
  await launch.send('during the check');
  writeFileSync(inCheck, '');
  expect((await launch.result()).check).toMatchObject({ passed: true, attempts: 2 });
  expect(await site.log(launch.id)).toBe('checking xx\nchecking xxx\nchecking xxxx\n');
});

test('an agent that cannot continue its conversation gets its task and the earlier messages again', async () => {
  const release = site.path();
  const agent = { name: 'parrot', prompt: 'Assignment' };
  const launch = await site.start({ repo: site.remote().path, agent, setup: awaitFile(release) });
  await launch.send('Early', { now: true });
  await launch.send('Later');
  writeFileSync(release, '');
  await launch.result();
  expect((await site.log(launch.id)).match(/Assignment|Early|Later/g)).toEqual([
    ...['Assignment', 'Early'],
    ...['Assignment', 'Early', 'Later'],
  ]);
});

test('a turn that is interrupted before its model responds loses neither its prompt nor the conversation', async () => {
  const launch = await site.start({ repo: site.remote().path, agent: { name: 'modelled', prompt: 'Finish' } });
  await launch.result();
  await launch.resume({ agent: { prompt: 'Task' } });
  const prompts = async () => (await site.log(launch.id)).match(/^\[.*/gm) ?? [];
  for (const [index, text] of ['Heard', 'Unheard', 'Finish'].entries()) {
    await until(async () => (await prompts()).length === index + 2);
    await launch.send(text, { now: true });
  }
  expect((await launch.result()).warnings).toEqual([]);
  expect(await prompts()).toEqual(['[] Finish', '[s] Task', '[s] Task Heard', '[s] Unheard', '[s] Unheard Finish']);
});

test.each(['failed', 'stopped'])('a run that has %s lists the messages that got no turn', async (state) => {
  const release = site.path();
  const launch = await site.slipway.launch({ repo: site.remote().path, agent: sh(`${awaitFile(release)}; false`) });
  const texts = Array.from({ length: 10 }, (_, index) => `message ${index}`);
  for (const text of texts) await launch.send(text);
  await expect(launch.send('one too many')).rejects.toMatchObject({ code: 'MESSAGE_REFUSED' });
  if (state === 'stopped') await launch.stop();
  else writeFileSync(release, '');
  expect(await launch.result()).toMatchObject({ state, undelivered: texts });
});

test('a message is text, whatever saved it', () => {
  expect(parseMessage('\uFEFFone\r\ntwo')).toEqual({ text: 'one\ntwo', now: false });
  for (const input of [' ', 7, null, { text: 'é'.repeat(8193) }, { text: 'a\0' }, { text: 'a', now: 1 }, { txt: 'a' }])
    expect(() => parseMessage(input)).toThrow(expect.objectContaining({ code: 'INVALID_REQUEST' }));
});
