// The same random scripts run as an agent and in an ordinary clone, where plain git says what must be delivered.
import { execFileSync } from 'node:child_process';
import { basename } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { cloneAt, launchScript, resumeScript } from '../support/branches.ts';
import { describeOn, type Subject } from '../support/executors.ts';
import { startForge, type Forge } from '../support/forge.ts';
import { git, type Remote } from '../support/git.ts';
import { useInProcessSite } from '../support/site.ts';

const CASES = Number(process.env.TEST_DELIVERY_CASES ?? 2);
const SEED = Number(process.env.TEST_DELIVERY_SEED ?? 1);
const TIMEOUT_MS = CASES * 60_000;

const site = useInProcessSite();
let forge: Forge;
beforeAll(async () => (forge = await startForge(site.remotes)));
afterAll(() => forge.close());

const FILES = ['top', 'web/a', 'web/b', 'api/a', 'api/b'];
const LINES = [1, 2, 9];
const contentOf = (path: string) => Array.from({ length: 9 }, (_, line) => `${path} line ${line + 1}\n`).join('');

/** Each step is one of these functions. None fails, and none writes anything that depends on a commit's id. */
const FUNCTIONS = `
edit() { [ ! -f $1 ] || { awk -v n=$2 -v text=$3 'NR == n { $0 = text } 1' $1 >.new; cat .new >$1; rm .new; }; }
create() { [ ! -d $(dirname $1) ] || echo $2 >$1.new; }
remove() { rm -f $1; }
rename() { [ ! -f $1 ] || mv $1 $1.moved; }
executable() { [ ! -f $1 ] || chmod +x $1; }
isMerging() { git rev-parse -q --verify MERGE_HEAD >/dev/null; }
commit() { git add --all --sparse; if isMerging || ! git diff --cached --quiet; then git commit -qm Step; fi; }
resolve() { for f in $(git diff --name-only --diff-filter=U); do mkdir -p $(dirname $f); echo resolved >$f; done; }
startMerge() { commit; git fetch -q; git merge -q --no-commit origin/main || resolve; }
merge() { startMerge; commit; }
rebase() {
  commit; git fetch -q
  git rebase -q origin/main || until resolve; git add --all --sparse; GIT_EDITOR=: git rebase --continue; do :; done
}
sparse() { commit; git sparse-checkout "$@"; }
`;

const file = fc.constantFrom(...FILES);
const text = fc.constantFrom('red', 'green', 'blue');
const edit = fc.tuple(file, fc.constantFrom(...LINES), text).map((words) => `edit ${words.join(' ')}`);
const change = fc.oneof(
  edit,
  fc.tuple(fc.constantFrom('create', 'remove', 'rename', 'executable'), file, text).map((words) => words.join(' ')),
);
const step = fc.oneof(
  { weight: 4, arbitrary: change },
  { weight: 3, arbitrary: fc.constantFrom('commit', 'merge', 'startMerge', 'rebase') },
  fc.constantFrom('set web', 'set --sparse-index api', 'disable').map((words) => `sparse ${words}`),
);
const changes = fc.array(change, { minLength: 1, maxLength: 2 });
const scenarios = fc.record({
  /** The changes of the branch to launch on. Without them, the launch starts from main. */
  branch: fc.option(changes, { freq: 2, nil: undefined }),
  runs: fc.array(
    fc.record({
      steps: fc.array(step, { minLength: 2, maxLength: 6 }),
      /** What happens on main after the run. */
      base: changes,
      delivery: fc.constantFrom('none', 'push', 'apply'),
      commits: fc.boolean(),
    }),
    { minLength: 2, maxLength: 3 },
  ),
});
type Scenario = typeof scenarios extends fc.Arbitrary<infer Value> ? Value : never;

const scriptOf = (steps: string[]) => `${FUNCTIONS}\n${steps.join('\n')}`;
const runIn = (cwd: string, steps: string[]) =>
  execFileSync('sh', ['-ec', scriptOf(steps)], { cwd, env: site.env, stdio: 'pipe', encoding: 'utf8' }).trim();
const treeOf = (repo: string, commit: string) => git(repo, 'rev-parse', `${commit}^{tree}`);

/** The commit that `git add --all` and `git commit` would make. The clone stays as it is. */
function commitEverything(clone: string): string {
  return runIn(clone, [
    'cp .git/index .git/copy; export GIT_INDEX_FILE=.git/copy; git add --all --sparse',
    'git commit-tree -m All -p HEAD $(! isMerging || echo -p MERGE_HEAD) $(git write-tree)',
  ]);
}

/** The tree that merging a commit into origin's main gives, or the paths that conflict. */
function mergeIntoMain(clone: string, commit: string): { tree: string } | { conflicts: string[] } {
  const merge = `git merge-tree --write-tree --name-only --no-messages origin/main ${commit} || [ $? = 1 ]`;
  const [tree = '', ...conflicts] = runIn(clone, [merge]).split('\n');
  return conflicts.length > 0 ? { conflicts } : { tree };
}

function createOrigin({ branch }: Scenario) {
  const remote: Remote = site.remote();
  const files = Object.fromEntries(FILES.map((path) => [path, contentOf(path)]));
  const main = remote.commit('refs/heads/main', files, remote.git('rev-parse', 'main'));
  const maintainer = cloneAt(site, remote, main);
  const moveBase = (steps: string[]) => runIn(maintainer, [...steps, 'commit', 'git push -q origin HEAD:main']);
  if (!branch) return { remote, head: main, moveBase };
  runIn(maintainer, [...branch, 'commit', 'git push -q origin HEAD:refs/heads/fix', `git reset -q --hard ${main}`]);
  moveBase(['edit top 1 base']);
  return { remote, head: remote.git('rev-parse', 'fix'), moveBase };
}

/** Plays one scenario. Returns, for each delivery that plain git could make, whether Slipway made it too. */
async function play({ on, isOnHost, executor }: Subject, scenario: Scenario): Promise<boolean[]> {
  const { remote, head, moveBase } = createOrigin(scenario);
  const [oracle, checkout] = [cloneAt(site, remote, head), cloneAt(site, remote, head)];
  // On a remote machine, `git fetch` follows a moving origin only if that has a URL.
  const origin = isOnHost ? remote : { ...remote, url: `${forge.url}/${basename(remote.path)}` };
  const network = executor === 'sandbox' ? { allow: [forge.host] } : undefined;
  const outcomes: boolean[] = [];
  const unlessRefused = async <Result>(delivery: Promise<Result>) => {
    const result = await delivery.catch((error: { code: string }) => {
      if (!/^(?:APPLY|PUSH)_CONFLICT$/.test(error.code)) throw error;
    });
    outcomes.push(result !== undefined);
    return result;
  };

  let launch;
  for (const [index, { steps, base, delivery, commits }] of scenario.runs.entries()) {
    const draft = () => ({ ...on(site, origin), network, branch: scenario.branch && 'fix', keep: 'always' as const });
    if (launch) await resumeScript(launch, scriptOf(steps));
    else launch = await launchScript(site, draft(), scriptOf(steps));
    runIn(oracle, steps);
    moveBase(base);
    const expected = commitEverything(oracle);
    const expectSameAsGit = (source: string, revision: string) => {
      git(oracle, 'fetch', '--quiet', source, revision);
      const delivered = git(oracle, 'rev-parse', 'FETCH_HEAD');
      git(oracle, 'fetch', '--quiet', 'origin');
      expect(git(oracle, 'diff', '--raw', expected, delivered)).toBe('');
      expect(mergeIntoMain(oracle, delivered)).toEqual(mergeIntoMain(oracle, expected));
    };

    const isLast = index === scenario.runs.length - 1;
    if (delivery === 'apply' && (await unlessRefused(launch.apply({ into: checkout, commits })))) {
      expectSameAsGit(checkout, 'HEAD');
      expect(git(checkout, 'status', '--porcelain')).toBe('');
    }
    const pushed = (delivery === 'push' || isLast) && (await unlessRefused(launch.push({ commits })));
    if (pushed && remote.git('branch', '--list', pushed.branch)) expectSameAsGit('origin', pushed.branch);
    // No branch is created for work that only follows main.
    else if (pushed) expectSameAsGit(oracle, git(oracle, 'merge-base', expected, 'origin/main'));

    if (!isLast || scenario.branch) continue;
    git(oracle, 'fetch', '--quiet', 'origin');
    const merged = mergeIntoMain(oracle, expected);
    const into = cloneAt(site, remote, 'origin/main');
    const applied = launch.apply({ into, commits });
    if ('conflicts' in merged) await expect(applied).rejects.toMatchObject({ code: 'APPLY_CONFLICT' });
    else if (await unlessRefused(applied)) expect(treeOf(into, 'HEAD')).toBe(merged.tree);
  }
  await launch?.rm({ force: true });
  return outcomes;
}

describeOn(['local'])('on $executor', (subject) => {
  const title = 'random work is delivered with the tree and the merge result that plain git gives, and seldom refused';
  test(
    title,
    async () => {
      const outcomes: boolean[] = [];
      const property = fc.asyncProperty(scenarios, async (scenario) => {
        outcomes.push(...(await play(subject, scenario)));
      });
      // Shrinking would replay dozens of launches, and the scenarios are short enough to read.
      await fc.assert(property, { seed: SEED, numRuns: CASES, endOnFailure: true, includeErrorInReport: true });
      expect(outcomes.filter(Boolean).length / outcomes.length).toBeGreaterThan(0.9);
    },
    TIMEOUT_MS,
  );
});
