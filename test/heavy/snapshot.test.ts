import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { shellWord } from '../../contract/text.ts';
import { ACROSS_MACHINES, describeOn, testOn, slowTest } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { which, writeProgram } from '../support/programs.ts';
import { ROOT } from '../support/sandbox.ts';
import { sh, useInProcessSite, useSite } from '../support/site.ts';
import { awaitFile, linesOf, until } from '../support/wait.ts';

const site = useInProcessSite();
/** For the test that kills the worker. */
const temporalSite = useSite({ hasWorker: false, timing: { heartbeat: '4s' } });
afterEach(() => temporalSite.killWorker());

/** Each file's kind and bytes, read without git. Names are bytes too. */
function filesIn(folder: Buffer, prefix = ''): Record<string, string> {
  const entries = readdirSync(folder, 'buffer').flatMap((name) => {
    const [path, key] = [Buffer.concat([folder, Buffer.from('/'), name]), prefix + name.toString('latin1')];
    const stats = lstatSync(path);
    if (/(?:^\.git|\.log)$/.test(key)) return [];
    if (stats.isDirectory()) return Object.entries(filesIn(path, `${key}/`));
    return [
      [
        key,
        stats.isSymbolicLink()
          ? `-> ${readlinkSync(path, 'latin1')}`
          : `${stats.mode & 0o100} ${readFileSync(path, 'latin1')}`,
      ],
    ];
  });
  return Object.fromEntries(entries);
}

const path = fc.oneof(
  fc
    .constantFrom(
      'a.txt',
      'README.md',
      'dir',
      'dir/x',
      'dir/deep/y',
      'a b',
      '-rf',
      ':(top)x',
      '*',
      'line\nbreak',
      'größe',
      '"q"\\',
      'git~1',
      'x.log',
    )
    .map((name) => shellWord(`./${name}`)),
  fc.constant('"./$(printf "\\351")"'),
);
const make = (to: string) => `rm -rf ${to}; mkdir -p "$(dirname ${to})";`;
const edit = fc.oneof(
  fc
    .tuple(path, fc.constantFrom('b\\n', 'one\\r\\ntwo', '\\0\\377\\1', ''))
    .map(([to, bytes]) => `${make(to)} printf '${bytes}' >${to}`),
  fc.tuple(path, path).map(([from, to]) => `mv ${from} ${to}`),
  fc
    .tuple(path, fc.constantFrom('a.txt', '../nowhere', 'README.md/x'))
    .map(([to, target]) => `${make(to)} ln -s ${target} ${to}`),
  path.map((to) => `rm -rf ${to}`),
  path.map((to) => `chmod +x ${to}`),
  fc.constantFrom(
    'printf c | dd of=a.txt conv=notrunc',
    'git add --all',
    'git add --all; git commit -m Work',
    'git stash --include-untracked',
    'git reset HEAD~',
    'git rm --cached README.md',
  ),
);

describeOn(ACROSS_MACHINES)('on $executor', (subject) => {
  const localTest = testOn(subject, ['local']);
  localTest(
    'after any edits, checking the snapshot out gives exactly the working tree, less ignored files',
    async () => {
      const remote = site.remote();
      remote.commit('refs/heads/main', { 'dir/x': 'x\n', 'dir/deep/y': 'y\n' }, remote.main);
      const target = subject.on(site, remote);
      await fc.assert(
        fc.asyncProperty(fc.array(edit, { minLength: 4, maxLength: 14 }), async (edits) => {
          const {
            failure,
            snapshot,
            workspace = '',
          } = await site.run({ ...target, agent: { command: ['sh', '-c', `${edits.join('\n')}\ntrue`] } });
          expect(failure).toBeUndefined();
          const copy = site.path();
          mkdirSync(copy);
          git(
            snapshot?.repo,
            '-c',
            'core.protectNTFS=false',
            `--work-tree=${copy}`,
            'read-tree',
            `--index-output=${snapshot?.repo}/test-index`,
            '--reset',
            '-u',
            snapshot?.commit ?? '',
          );
          expect(filesIn(Buffer.from(copy))).toEqual(filesIn(Buffer.from(workspace)));
        }),
        { seed: 4, numRuns: 12, endOnFailure: true },
      );
    },
    240_000,
  );

  localTest(
    'twenty launches at once on one repository all get their commit and their own snapshot',
    async () => {
      const remote = site.remote();
      const target = subject.on(site, remote);
      const results = await Promise.all(
        Array.from({ length: 20 }, (_, at) =>
          site.run({ ...target, pr: 7, keep: at % 2 ? 'never' : 'worked', agent: sh(`touch ${at}`) }),
        ),
      );
      const seen = results.map(({ failure, warnings, head, snapshot }) => [
        failure,
        warnings,
        head,
        snapshot?.files[0]?.path,
      ]);
      expect(seen).toEqual(results.map((_, at) => [undefined, [], remote.pr, String(at)]));
    },
    240_000,
  );

  slowTest(
    'a worker that is killed inside snapshot, apply and rm does each once all the same',
    async () => {
      const [bin, held, checks, release] = [
        temporalSite.path(),
        temporalSite.path(),
        temporalSite.path(),
        temporalSite.path(),
      ];
      mkdirSync(held);
      const finished = async (id: string) => {
        const into = temporalSite.path();
        const remote = temporalSite.remote();
        git('/', 'clone', '--quiet', remote.path, into);
        const launch = await temporalSite.start({
          ...subject.on(temporalSite, remote),
          id: temporalSite.id(id),
          agent: sh('echo b >a.txt; touch new'),
        });
        return { launch, into, ...(await launch.result()) };
      };
      await temporalSite.startWorker();
      const [checking, landing, reporting, removing, removed] = await Promise.all(
        ['checking', 'landing', 'after-applySnapshot', 'removing', 'after-removeLaunch'].map(finished),
      );
      if (!checking || !landing || !reporting || !removing || !removed) throw new Error('A launch is missing.');
      await removing.launch.apply({ into: removing.into });
      await temporalSite.killWorker();

      const hang = (name: string) => `touch '${held}/${name}'; exec sleep 600`;
      writeProgram(
        bin,
        'git',
        `case "$*" in *'slipway apply: landing'*) ${hang('landing')} ;; *'update-ref refs/slipway/snapshots/snapping'*) ${hang('snapping')} ;; esac; exec '${which('git')}' "$@"`,
      );
      const env = { HELD: held, PATH: `${bin}:${temporalSite.env.PATH ?? ''}`, HOLD_REMOVAL_OF: removing.workspace };
      await temporalSite.startWorker({ program: [join(ROOT, 'test/support/holding-worker.js')], env });
      const verify = `echo check >>'${checks}'; touch '${held}/checking'; ${awaitFile(release)}`;
      const applies = [
        checking.launch.apply({ into: checking.into, verify }),
        ...[landing, reporting].map(({ launch, into }) => launch.apply({ into })),
      ];
      const removals = [removing.launch.rm(), removed.launch.rm({ force: true })];
      const snapping = finished('snapping');
      await until(() => readdirSync(held).length === 6);
      await temporalSite.killWorker();
      writeFileSync(release, '');
      await temporalSite.startWorker();

      expect((await snapping).snapshot?.fileCount).toBe(2);
      for (const { into, commit } of await Promise.all(applies)) {
        expect([
          git(into, 'rev-list', 'origin/main..main'),
          git(into, 'status', '--porcelain'),
          linesOf(join(into, 'a.txt')),
        ]).toEqual([commit, '', ['b']]);
      }
      await Promise.all(removals);
      expect(
        [removing, removed]
          .flatMap(({ id, workspace = '/' }) => [workspace, temporalSite.home.launch(id)])
          .filter(existsSync),
      ).toEqual([]);
      expect(linesOf(checks)).toEqual(['check']);
    },
    240_000,
  );
});

test("an agent in a real sandbox cannot write git's index, and its edits are all in the snapshot", async () => {
  const repo = site.path();
  git('/', 'clone', '--quiet', site.remote().path, repo);
  const inside = 'echo b >a.txt; rm README.md; mkdir new; touch new/file; git add --all';
  const agent = sh(`exec bwrap --ro-bind / / --dev /dev --bind "$PWD" "$PWD" sh -ec '${inside}'`);
  const { failure, snapshot } = await site.run({ repo, executor: 'worktree', agent });
  expect(failure?.output).toMatch(/index\.lock.*Read-only file system/);
  expect(snapshot?.files.map(({ path: name }) => name)).toEqual(['README.md', 'a.txt', 'new/file']);
});
