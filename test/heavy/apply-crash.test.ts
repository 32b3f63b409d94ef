import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from '@jest/globals';
import { slowTest } from '../support/executors.ts';
import { cloneWith, filesOf, launchThatRan } from '../support/checkouts.ts';
import { git, writeFiles } from '../support/git.ts';
import { which, writeProgram } from '../support/programs.ts';
import { useSite } from '../support/site.ts';
import { linesOf, until } from '../support/wait.ts';

const site = useSite({ hasWorker: false, timing: { heartbeat: '3s' } });
afterEach(() => site.killWorker());

const WORK = 'echo b >a.txt; rm README.md; mkdir b; seq 3 >b/new; seq 5000 >large; touch z.txt';
const STATUS = ' D README.md\n M a.txt\n?? b/\n?? large\n?? z.txt';
const GIT = `'${which('git')}' "$@"`;

/** For each moment: the git command to hold, and what has happened by then. */
const MOMENTS = {
  // Git has its lock, and has written one part of `large`.
  halfway: [
    "' read-tree -m -u '",
    'touch "${GIT_INDEX_FILE:-${1#--git-dir=}/index}.lock"; cd "$3"; rm README.md; echo b >a.txt; ' +
      'mkdir b; seq 3 >b/new; seq 5000 | head -c 4096 >large',
  ],
  written: ["' read-tree -m -u '", GIT],
  moved: ["' update-ref -m '", GIT],
};

interface Case {
  moment: keyof typeof MOMENTS;
  uncommitted?: boolean;
  /** What the user does in the checkout while no worker runs. */
  meanwhile?: (checkout: string) => void;
}

/** Starts an apply for each case, kills the worker once each has reached its moment, and starts another worker. */
async function crashWhileApplying(cases: Case[]) {
  const [bin, remote] = [site.path(), site.remote()];
  const checkouts = cases.map(() => cloneWith(remote, site.path('checkout')));
  const branches = cases.map(({ moment }, index) => {
    const [command, effect] = MOMENTS[moment];
    return `*'-C ${checkouts[index]} '*${command}*) ${effect}; touch '${checkouts[index]}.held'; exec sleep 600 ;;`;
  });
  writeProgram(bin, 'git', `case "$*" in\n${branches.join('\n')}\nesac; exec ${GIT}`);
  await site.startWorker({ env: { PATH: `${bin}:${site.env.PATH ?? ''}` } });
  const started = await Promise.all(
    cases.map(async ({ uncommitted }, index) => {
      const into = checkouts[index] ?? '';
      const launch = await launchThatRan(site, { repo: remote.path }, WORK);
      const { workspace = '' } = await launch.result();
      return { into, launch, workspace, outcome: launch.apply({ into, uncommitted }).catch((error) => error) };
    }),
  );
  await until(() => checkouts.every((checkout) => existsSync(`${checkout}.held`)));
  await site.killWorker();
  for (const [index, { meanwhile }] of cases.entries()) meanwhile?.(checkouts[index] ?? '');
  await site.startWorker();
  const ended = await Promise.all(started.map(async (it) => ({ ...it, outcome: await it.outcome })));
  return { remote, ended };
}

test('an apply whose worker is killed while it writes is finished by the next worker', async () => {
  const cases: Case[] = [
    { moment: 'halfway' },
    { moment: 'written' },
    { moment: 'moved' },
    { moment: 'halfway', uncommitted: true },
    { moment: 'written', uncommitted: true },
  ];
  const { remote, ended } = await crashWhileApplying(cases);
  for (const [index, { into, workspace, outcome }] of ended.entries()) {
    const { moment, uncommitted } = cases[index] ?? {};
    expect([moment, outcome.fileCount ?? outcome, filesOf(into)]).toEqual([moment, 5, filesOf(workspace)]);
    expect([
      existsSync(join(into, '.git/index.lock')),
      git(into, 'status', '--porcelain'),
      git(into, 'rev-parse', uncommitted ? 'HEAD' : 'HEAD^'),
    ]).toEqual([false, uncommitted ? STATUS : '', remote.main]);
  }
});

slowTest('what the user does after the crash is kept, and the rest is undone', async () => {
  const edit = (checkout: string) => writeFiles(checkout, { 'a.txt': 'b\nmine\n', 'b/new': '1\n2\n' });
  const lockOf = (checkout: string) => join(checkout, '.git/index.lock');
  const { ended } = await crashWhileApplying([
    { moment: 'halfway', meanwhile: edit },
    { moment: 'written', meanwhile: edit },
    { moment: 'halfway', uncommitted: true, meanwhile: edit },
    {
      moment: 'halfway',
      meanwhile(checkout) {
        rmSync(lockOf(checkout));
        git(checkout, 'commit', '--quiet', '--message', 'Mine', 'a.txt');
      },
    },
    // The user has deleted the lock, and a git command of theirs now holds it.
    { moment: 'halfway', meanwhile: (checkout) => writeFiles(checkout, { '.git/index.lock': '' }) },
  ]);
  const [committed, locked] = ended.splice(3);
  for (const { into, outcome } of ended) {
    expect(outcome).toMatchObject({ code: 'APPLY_CONFLICT', message: expect.stringContaining('b/new') });
    expect([git(into, 'status', '--porcelain'), linesOf(join(into, 'a.txt')), linesOf(join(into, 'b/new'))]).toEqual([
      ' M a.txt\n?? b/',
      ['b', 'mine'],
      ['1', '2'],
    ]);
  }

  expect(committed.outcome.message).toContain('moved while');
  expect([git(committed.into, 'status', '--porcelain'), linesOf(join(committed.into, 'a.txt'))]).toEqual(['', ['b']]);

  expect(locked.outcome.message).toMatch(/index\.lock.*earlier apply was interrupted/);
  expect(readFileSync(lockOf(locked.into), 'utf8')).toBe('');
  rmSync(lockOf(locked.into));
  await locked.launch.apply({ into: locked.into });
  expect([filesOf(locked.into), git(locked.into, 'status', '--porcelain')]).toEqual([filesOf(locked.workspace), '']);
});
