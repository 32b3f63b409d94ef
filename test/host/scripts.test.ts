import { existsSync, readFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { ACROSS_MACHINES, describeOn, testOn } from '../support/executors.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { collect, isRunning, linesOf, pidIn } from '../support/wait.ts';

const site = useInProcessSite();

describeOn(ACROSS_MACHINES)('on $executor', (subject) => {
  const localTest = testOn(subject, ['local']);
  const onPr = (remote = site.remote()) => ({ ...subject.on(site, remote), base: 'main', pr: 7 });

  describe('the setup script', () => {
    test('runs in the workspace, on the selection, before the agent, and both know the launch', async () => {
      const remote = site.remote();
      const say = 'echo "$SLIPWAY_ID|$SLIPWAY_WORKSPACE|$SLIPWAY_HEAD|$SLIPWAY_BASE|$(pwd)|$(git rev-parse HEAD)"';
      const { id, workspace } = await site.run({ ...onPr(remote), setup: say, agent: sh(`${say} >/dev/stderr`) });
      const text = `${[id, workspace, remote.pr, 'origin/main', workspace, remote.pr].join('|')}\n`;
      expect(await collect(site.slipway.get(id).logEntries())).toEqual([
        { source: 'setup', stream: 'stdout', text },
        { source: 'agent', stream: 'stderr', text },
      ]);
    });

    localTest('is ended at its deadline, even if it ignores TERM', async () => {
      const pid = site.path();
      const setup = `trap '' TERM; echo $$ >'${pid}'; echo started; while :; do sleep 1; done`;
      const { failure } = await site.run({ ...onPr(), setup, timeouts: { setup: '1s' } });
      expect(failure).toMatchObject({
        code: 'SETUP_TIMEOUT',
        step: 'runSetup',
        output: expect.stringContaining('started'),
      });
      expect(isRunning(await pidIn(pid))).toBe(false);
    });

    test('ends when it exits; its background child lives on for the agent, and is stopped with the launch', async () => {
      const pid = site.path();
      const result = await site.run({
        ...onPr(),
        setup: `sleep 600 & echo $! >'${pid}'`,
        agent: sh(`kill -0 "$(cat '${pid}')"`),
      });
      expect(result.state).toBe('completed');
      expect(isRunning(await pidIn(pid))).toBe(false);
    });

    localTest('is run by the program on its first line, also when it was saved with CRLF', async () => {
      const result = await site.run({
        ...onPr(),
        setup: '#!/usr/bin/env bash\r\nwords=(a b)\r\necho "${words[1]}"\r\n',
      });
      expect(await site.log(result.id)).toBe('b\n');
    });

    test('has every placeholder', async () => {
      const remote = site.remote();
      const base = '$(id)"x';
      remote.git('branch', base, remote.root);
      const target = { ...onPr(remote), base: `origin/${base}` };
      const keys =
        'repository.branch worktree.base_branch worktree.branch repository.clone_url repository.name repository.path workspace.path worktree.path';
      const setup = `printf '%s\\n' ${keys.replace(/\S+/g, '{{$&}}')} '{{other.key}}'`;
      const { id, workspace, branch } = await site.run({ ...target, setup });
      const name = target.repo.replace(/.*\/|\.git$/g, '');
      const path = subject.executor === 'worktree' ? target.repo : workspace;
      const url = subject.isOnHost ? target.repo : `file://${target.repo}`;
      const values = [base, `origin/${base}`, branch, url, name, path, workspace, workspace, '{{other.key}}'];
      expect(await site.log(id)).toBe(`${values.join('\n')}\n`);
    });
  });

  describe('the cleanup script', () => {
    test('runs in the workspace before that is removed, and not while it is kept', async () => {
      const seen = site.path();
      const draft = { ...onPr(), cleanup: `cat {{workspace.path}}/fork.txt >>'${seen}'` };
      await site.run(draft);
      const kept = await site.run({ ...draft, setup: 'false', keep: 'always' });
      expect([existsSync(kept.workspace ?? ''), linesOf(seen)]).toEqual([true, []]);
      const removed = await site.run({ ...draft, setup: 'false' });
      expect([existsSync(removed.workspace ?? '/'), linesOf(seen)]).toEqual([false, ['from a fork']]);
    });

    localTest('keeps the workspace when it fails, and does not hide the first failure', async () => {
      const result = await site.run({ ...onPr(), setup: 'false', cleanup: 'exit 9' });
      expect(result.failure?.code).toBe('SETUP_FAILED');
      expect(result.warnings).toEqual([expect.stringMatching(/^CLEANUP_FAILED: .*status 9/)]);
      expect(readFileSync(`${result.workspace ?? ''}/fork.txt`, 'utf8')).toBe('from a fork\n');
    });
  });

  describe('the agent', () => {
    localTest('gets its arguments as they are, and no input', async () => {
      const words = ['a b', '$(id)', '', '{{repository.name}}', '--json'];
      const { id, agent } = await site.run({
        ...onPr(),
        agent: { command: ['sh', '-c', 'cat; printf "[%s]" "$@"', 'sh', ...words] },
      });
      expect([agent, await site.log(id)]).toEqual([{ exitCode: 0 }, words.map((word) => `[${word}]`).join('')]);
    });

    localTest.each([
      ['exit 5', {}, 'AGENT_FAILED', { exitCode: 5 }],
      ['kill -KILL $$', {}, 'AGENT_FAILED', { signal: 'SIGKILL' }],
      ['exec sleep 600', { agent: '200ms' }, 'AGENT_TIMEOUT', { signal: 'SIGTERM' }],
    ])('that does `%s` fails the launch, and keeps its workspace', async (script, timeouts, code, agent) => {
      const result = await site.run({ ...onPr(), agent: sh(script), timeouts });
      expect(result).toMatchObject({ state: 'failed', agent, failure: { code, step: 'awaitAgent' } });
      expect(existsSync(result.workspace ?? '')).toBe(true);
    });

    localTest('with a deadline beyond what a timer holds is not ended at once', async () => {
      expect((await site.run({ ...onPr(), agent: sh('sleep 0.2'), timeouts: { agent: '60d' } })).state).toBe(
        'completed',
      );
    });

    localTest.each([
      ['no-such-program', 'was not found'],
      ['./README.md', 'not executable'],
    ])('%s cannot start, and says why', async (program, reason) => {
      const result = await site.run({ ...onPr(), agent: { command: [program] } });
      expect(result.failure).toMatchObject({
        code: 'AGENT_START_FAILED',
        step: 'startAgent',
        message: expect.stringContaining(reason),
      });
      expect(result.workspaceRemoved).toBe(true);
    });
  });
});
