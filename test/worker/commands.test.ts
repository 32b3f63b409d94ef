import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { WebSocket } from 'ws';
import type { Launch } from '../../client/index.ts';
import { readWorkerState } from '../../system/services.ts';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { connect } from '../support/sdk.ts';
import { useSite } from '../support/site.ts';
import { onTerminal } from '../support/terminal.ts';
import { collect, until } from '../support/wait.ts';

const TOKENS = { ALICE: 'the-token-of-alice', BOB: 'the-token-of-robert' };
const site = useSite({
  env: { ...TOKENS, SHELL: '/bin/bash' },
  config: () => ({ owners: { alice: { tokenEnv: 'ALICE' }, bob: { tokenEnv: 'BOB' } } }),
});
const idle = { command: ['sleep', '600'] };

describeOn([...ACROSS_MACHINES, 'docker'])('on $executor', ({ on }) => {
  let launch: Launch;
  // A container has no ps, and macOS has no /proc.
  const state = `if [ -d /proc/self ]; then sed -n 's/^State:.//p' /proc/$0/status; else ps -o stat= -p $0; fi`;
  const isRunning = async (pid: string) => /^[^Z]/.test((await launch.exec(['sh', '-c', state, pid])).stdout);
  const background = async (script: string, signal?: AbortSignal) => {
    const command = await launch.spawn({ command: ['sh', '-c', script], signal });
    return { ...command, pid: String((await once(command.stdout, 'data'))[0]).trim() };
  };
  beforeAll(async () => {
    launch = await site.start({ ...on(site, site.remote()), env: { ONE: 'launch', TWO: 'launch' }, agent: idle });
  });

  test("exec waits for the checkout, and has the launch's environment under the call's", async () => {
    const { stdout } = await launch.exec(['sh', '-c', 'echo $ONE $TWO $SLIPWAY_ID; cat README.md'], {
      env: { TWO: 'call' },
    });
    expect(stdout).toBe(`launch call ${launch.id}\ntwo\n`);
  });

  test('exec passes on any bytes in, both outputs and the exit status, through real pipes', async () => {
    const input = randomBytes(5_000_000);
    const script = 'cat /dev/stdin; cat /dev/stdin; echo said >/dev/stderr; sleep 600 & exit 7';
    const child = site.spawnCli(['exec', launch.id, '--', 'sh', '-c', script], { input, buffer: { stdout: false } });
    const hash = createHash('sha1');
    child.stdout?.on('data', (chunk) => hash.update(chunk));
    expect(await child).toMatchObject({ exitCode: 7, stderr: 'said' });
    expect(hash.digest('hex')).toBe(createHash('sha1').update(input).digest('hex'));
  });

  test('exec tells a signal, and a missing program', async () => {
    expect(await launch.exec(['sh', '-c', 'kill -TERM $$'])).toMatchObject({ signal: 'SIGTERM' });
    await expect(launch.exec(['absent'])).rejects.toMatchObject({
      code: 'EXEC_FAILED',
      message: expect.stringContaining('"absent" was not found'),
    });
  });

  test('a command ends when its caller leaves, even one that ignores that', async () => {
    const caller = new AbortController();
    const { pid, exited } = await background('trap "" HUP TERM; echo $$; exec sleep 600', caller.signal);
    expect(await isRunning(pid)).toBe(true);
    caller.abort(new Error('left'));
    await expect(exited).rejects.toThrow('left');
    await until(async () => !(await isRunning(pid)));
  });

  test('shell is a real terminal, with resize, Ctrl-C and the exit status', async () => {
    const terminal = onTerminal(['shell', launch.id], site.env);
    const type = async (keys: string, awaited: RegExp) => {
      terminal.type(keys);
      await terminal.shows(awaited);
    };
    await type('', /[$#] /);
    await type('stty size\r', /30 91/);
    terminal.resize(120, 40);
    await type('until stty size | grep "40 12."; do sleep 0.05; done\r', /40 120/);
    await type('sh -c "echo as$ONE; exec sleep 600"\r', /aslaunch/);
    await type('\x03', /\^C/);
    await type('echo status $?; exit 5\r', /status 130/);
    expect(await terminal.exited).toBe(5);
  });

  test("all of a terminal's output arrives, also its last", async () => {
    const { stdout } = await launch.shell({ command: ['seq', '30000'] });
    expect((await stdout.toArray()).join('').split('\r\n').slice(-3)).toEqual(['29999', '30000', '']);
  });

  test('a command is stopped with the launch, and one in a finished launch leaves nothing running', async () => {
    const { exited } = await background('echo $$; exec sleep 600');
    await launch.stop();
    expect(await exited).toEqual({ signal: 'SIGHUP' });
    const daemon = `const sleep = child_process.spawn('sleep', ['600'], { detached: true, stdio: 'ignore' }); sleep.unref(); '' + sleep.pid`;
    const { stdout } = await launch.exec(['node', '--print', daemon]);
    expect(stdout).toMatch(/^\d+\n$/);
    await until(async () => !(await isRunning(stdout.trim())));
  });

  test('an open command keeps its environment through a resume, and ends when the launch is removed', async () => {
    const old = await background('echo $$; read -r _; echo $ONE; exec sleep 600');
    await (await launch.resume({ env: { ONE: 'resumed' }, agent: { command: ['true'] } })).result();
    old.stdin.write('\n');
    expect([String((await once(old.stdout, 'data'))[0]), (await launch.exec(['printenv', 'ONE'])).stdout]).toEqual([
      'launch\n',
      'resumed\n',
    ]);
    await launch.rm();
    await expect(old.exited).rejects.toMatchObject({ code: 'NO_WORKSPACE' });
  });
});

describe('the gateway', () => {
  let id = '';
  beforeAll(
    async () => void ({ id } = await site.slipway.launch({ repo: site.remote().path, owner: 'alice', agent: idle })),
  );
  const as = (token: string) => connect({ client: site.client, env: site.env, gateway: { token } });

  test("takes an owner's token for that owner's launches, and answers for another's as for an unknown one", async () => {
    expect(await (await as(TOKENS.ALICE)).get(id).exec(['true'])).toMatchObject({ exitCode: 0 });
    const bob = await as(TOKENS.BOB);
    const refusals = async (name: string) => {
      const launch = bob.get(name);
      const calls = [launch.exec(['true']), launch.shell(), launch.diff(), collect(launch.logs())];
      return JSON.stringify(await Promise.all(calls.map((call) => call.catch((error) => error)))).replaceAll(
        name,
        'ID',
      );
    };
    expect(await refusals(id)).toBe(await refusals('unknown'));
    expect((await refusals(id)).match(/LAUNCH_NOT_FOUND/g)).toHaveLength(4);
    await expect((await as('wrong')).get(id).exec(['true'])).rejects.toMatchObject({ code: 'AUTH_FAILED' });
  });

  test('refuses a page of another origin, even with a token', async () => {
    const url = `${(await readWorkerState(site.home))?.gateway}/launches/${id}`;
    const headers = { authorization: `Bearer ${TOKENS.ALICE}`, origin: 'https://example.com' };
    const [error] = await once(new WebSocket(`${url}/exec`, { headers }), 'error');
    expect([error.message, (await fetch(`${url}/log`, { headers })).status]).toEqual([
      'Unexpected server response: 401',
      401,
    ]);
  });

  test('says where there is no workspace', async () => {
    const gone = await site.run({ repo: site.remote().path, keep: 'never' });
    await expect(site.slipway.get(gone.id).exec(['true'])).rejects.toMatchObject({ code: 'NO_WORKSPACE' });
  });

  test('never passes a lost connection off as success, and the agent goes on', async () => {
    const { exited } = await site.slipway.get(id).spawn({ command: ['sleep', '600'] });
    await site.killWorker();
    await expect(exited).rejects.toMatchObject({ code: 'GATEWAY_UNAVAILABLE' });
    await site.startWorker();
    expect((await site.slipway.get(id).stop()).agent).toEqual({ signal: 'SIGTERM' });
  });
});
