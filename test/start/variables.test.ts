import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { isReservedVariable, parseVariables } from '../../host/env/variables-file.ts';
import { launchScript, resumeScript } from '../support/branches.ts';
import { describeOn } from '../support/executors.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite({
  config() {
    const command = site.path('parrot');
    writeFileSync(command, '#!/usr/bin/env sh\neval "$SCRIPT"', { mode: 0o755 });
    return { agents: { parrot: { command, keys: ['OWN_KEY'] } } };
  },
});
const set = (...lines: string[]) => `printf '%s\\n' ${lines.map((line) => `"${line}"`).join(' ')} >>"$SLIPWAY_ENV"`;
const installTool = (name: string) =>
  `mkdir -p bin; echo 'echo tool' >bin/${name}; chmod +x bin/${name}; ${set('PATH=$PWD/bin:$PATH')}`;

describeOn(['local'])('$SLIPWAY_ENV on $executor', ({ on }) => {
  test('reaches later scripts, the agent and terminals, and is in no record', async () => {
    const warm = { script: `${installTool('tool')}; ${set('A=warm$((6*7))', 'B=warm')}` };
    const setup = `echo "$A $(tool)"; ${set('B=$B and setup', 'SLIPWAY_HEAD=other', 'GIT_CONFIG_COUNT=9')}`;
    const show = 'echo "$B, $(tool), $SLIPWAY_HEAD"';
    const remote = site.remote();
    const launch = await launchScript(site, { ...on(site, remote), warm, setup, cleanup: show }, show);
    const shown = `warm and setup, tool, ${remote.main}\n`;
    expect((await launch.result()).warnings[0]).toContain('ignored: SLIPWAY_HEAD, GIT_CONFIG_COUNT.');
    expect((await launch.exec(['sh', '-c', show])).stdout).toBe(shown);
    await resumeScript(launch, 'true', { keep: 'never' });
    expect(await site.log(launch.id)).toBe(`warm42 tool\n${shown}`.repeat(2));
    expect(readFileSync(site.home.record(launch.id), 'utf8') + JSON.stringify(await launch.result())).not.toContain(
      'warm42',
    );
  });
});

test("a pull request's setup cannot set an agent's, a proxy's or a loader's variables, nor replace its interpreter", async () => {
  const names = ['OWN_KEY', 'ANTHROPIC_BASE_URL', 'https_proxy', 'LD_PRELOAD', 'NODE_OPTIONS', 'VIRTUAL_ENV'];
  const setup = `${installTool('sh')}; ${set(...names.map((name) => `${name}=planted`))}`;
  // The rules hold for what is written after setup too.
  const SCRIPT = 'env | grep =planted; echo BASH_ENV=planted >>"$(cat file)"';
  const request = { repo: site.remote().path, pr: 7, env: { SCRIPT }, agent: { name: 'parrot', prompt: 'Go' } };
  const launch = await site.start({ ...request, setup: `${setup}; echo "$SLIPWAY_ENV" >file` });
  expect((await launch.result()).failure).toBeUndefined();
  expect((await site.log(launch.id)).match(/^\w+=planted$/gm)).toEqual(['VIRTUAL_ENV=planted']);
  expect((await launch.exec(['env'])).stdout.match(/^\w+=planted$/gm)).toEqual(['VIRTUAL_ENV=planted']);
  expect(names.filter((name) => isReservedVariable(name, false, ['OWN_KEY']))).toEqual([]);
});

test('a line that sets nothing fails setup, without quoting it', async () => {
  const results = await Promise.all(
    [set('A=1', 'export B=private'), 'yes A=1 | head -c 200000 >"$SLIPWAY_ENV"'].map((setup) =>
      site.run({ repo: site.remote().path, setup }),
    ),
  );
  expect(results.map(({ failure }) => [failure?.code, failure?.message.replace(/.*: /, '')])).toEqual([
    ['SETUP_FAILED', 'line 2 is not of the form NAME=value.'],
    ['SETUP_FAILED', 'it is over the limit of 102400 bytes.'],
  ]);
});

test('the format is that of GitHub Actions', () => {
  expect(parseVariables('A=1\r\n\nB= "x" <<y=z\nC<<END\none\nA=2\nEND\nD=\nA=3')).toEqual({
    A: '3',
    B: ' "x" <<y=z',
    C: 'one\nA=2',
    D: '',
  });
  expect(() => parseVariables('A=1\nB<<END\nx\n')).toThrow('begins on line 2 has no end');
});
