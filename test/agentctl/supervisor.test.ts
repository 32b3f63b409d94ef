import { readdirSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { afterAll, expect, test } from '@jest/globals';
import type { ProcessSpec } from '../../agentctl/protocol.ts';
import { createAgentctlConnections } from '../../host/processes/connections.ts';
import { localMachine } from '../../system/local-machine.ts';
import type { Machine } from '../../system/machine.ts';
import { ROOT, useSandbox } from '../support/sandbox.ts';
import { linesOf, until } from '../support/wait.ts';

const supervisors = createAgentctlConnections(() => ({ credential: async () => ({ refusal: 'none' }) }));
afterAll(() => supervisors.closeAll());
const sandbox = useSandbox();

function supervise(script: string) {
  const [folder, log, sockets] = [sandbox.path(), sandbox.path(), sandbox.path()];
  const machine = localMachine(sandbox.env, { sockets });
  const spec: ProcessSpec = {
    name: 'agent',
    argv: ['sh', '-c', script],
    cwd: '/',
    env: sandbox.env,
    log,
    secrets: [],
    hasGate: false,
    graceMs: 0,
  };
  const printed = () =>
    linesOf(log)
      .map((line) => JSON.parse(line).text)
      .join('');
  return {
    supervisor: supervisors.of(machine, folder, new AbortController().signal),
    machine,
    spec,
    folder,
    sockets,
    printed,
  };
}

test('a process starts once, and a later agentctl still knows its exit', async () => {
  const { supervisor, spec, folder, sockets, printed } = supervise('echo once; exit 4');
  await Promise.all([supervisor.start(spec), supervisor.start(spec)]);
  const exit = { kind: 'exited', exitCode: 4, timedOut: false, output: 'once' };
  expect(await supervisor.awaitExit(spec)).toEqual(exit);

  supervisors.close(folder);
  await until(() => readdirSync(sockets).length === 0);
  expect([await supervisor.start(spec), printed()]).toEqual([exit, 'once\n']);
});

test('a process whose notes a power cut has emptied is lost, and its run can be stopped', async () => {
  const { supervisor, spec, folder, sockets } = supervise('true');
  await supervisor.start(spec);
  await supervisor.awaitExit(spec);
  supervisors.close(folder);
  await until(() => readdirSync(sockets).length === 0);

  for (const note of ['agent.leader', 'agent.exit']) truncateSync(join(folder, note));
  expect((await supervisor.stop({ graceMs: 0 })).exits).toEqual({ agent: { kind: 'lost' } });
});

test('all that a process printed is in the log when its exit is told, with characters whole', async () => {
  const { supervisor, spec, printed } = supervise('yes é🚀 | head -n 200000; sleep 600 &');
  await supervisor.start(spec);
  await supervisor.awaitExit(spec);
  expect(printed() === 'é🚀\n'.repeat(200_000)).toBe(true);
  expect((await supervisor.stop({ graceMs: 0 })).survivors).toEqual([]);
});

test('a caller that sends nonsense is hung up on, and the process is not disturbed', async () => {
  const { supervisor, machine, spec, folder } = supervise('exec sleep 600');
  await supervisor.start(spec);
  for (const nonsense of ['{not json\n', 'null\n']) {
    const stream = await machine.connectToAgentctl(folder, {});
    stream.resume().write(nonsense);
    await until(() => stream.closed);
  }
  expect((await supervisor.stop({ graceMs: 5000 })).exits.agent).toMatchObject({ kind: 'exited', signal: 'SIGTERM' });
});

test('agentctl outlives the end of an ACP conversation', async () => {
  const { supervisor, machine, spec, folder } = supervise('');
  const witness = (await machine.connectToAgentctl(folder, {})).resume();
  const agent = { kind: 'acp', prompt: 'Go', permissions: 'all' } as const;
  await supervisor.start({ ...spec, argv: ['node', `${ROOT}/test/support/acp-agent.js`], agent });
  expect(await supervisor.awaitExit(spec)).toMatchObject({ exitCode: 0, report: { isFinished: true } });
  await supervisor.stop({ graceMs: 0 });
  expect(witness.destroyed).toBe(false);
  witness.destroy();
});

test('a call on a stream that has just been closed goes to a new connection', async () => {
  const { machine, spec, folder } = supervise('');
  const streams: Duplex[] = [];
  const connectToAgentctl: Machine['connectToAgentctl'] = async (...args) =>
    streams[streams.push(await machine.connectToAgentctl(...args)) - 1];
  const supervisor = supervisors.of({ ...machine, connectToAgentctl }, folder, new AbortController().signal);
  await supervisor.start(spec);
  // Without a client, agentctl would exit just as the new connection arrives, and a third would be needed.
  const witness = (await machine.connectToAgentctl(folder, {})).resume();
  streams[0].destroy();
  expect([await supervisor.awaitExit(spec), streams.length]).toMatchObject([{ exitCode: 0 }, 2]);
  witness.destroy();
});
