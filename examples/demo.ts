// Makes a small repository with a pull request from a fork, and launches a command on that pull request.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';

const root = join(import.meta.dirname, '..');
const repo = join(root, 'node_modules/.cache/slipway/greeter');
rmSync(repo, { recursive: true, force: true });
mkdirSync(repo, { recursive: true });

const env = { GIT_CONFIG_GLOBAL: '/dev/null' };
const git = (...args: string[]) =>
  execaSync('git', ['-c', 'user.name=Demo', '-c', 'user.email=demo@example.com', ...args], { cwd: repo, env });
function commit(greeting: string, message: string): void {
  writeFileSync(join(repo, 'greeting.txt'), `${greeting}\n`);
  git('add', '.');
  git('commit', '--message', message);
}

git('init', '--initial-branch=main');
commit('Hello', 'Add a greeting');
git('switch', '--detach');
commit('Hello, world', 'Greet the world');
// As on GitHub, the fork's commit is reachable only from the pull request's ref.
git('update-ref', 'refs/pull/1/head', 'HEAD');
git('switch', 'main');

const setup = 'echo "Setting up {{repository.name}} on {{worktree.branch}}"';
const agent = ['sh', '-c', 'git diff "$SLIPWAY_BASE...HEAD"; echo "Looks good." >review.md'];
const run = ['run', '--repo', repo, '--pr', '1', '--setup', setup, '--', ...agent];
const { exitCode } = execaSync(process.execPath, [join(root, 'dist/cli/main.js'), ...run], {
  stdio: 'inherit',
  reject: false,
});
console.error(
  '\nThe embedded stack is still running, so that you can open its UI. `npm run -s slipway -- down` stops it.',
);
process.exitCode = exitCode;
