// Shows Slipway whole, with no account: an exact checkout, a check that fails, a second turn, and the delivered commit.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';

const root = join(import.meta.dirname, '..');
const repo = join(root, 'node_modules/.cache/slipway/greeter');
rmSync(repo, { recursive: true, force: true });
mkdirSync(repo, { recursive: true });

const git = (...args: string[]) =>
  execaSync('git', args, { cwd: repo, env: { GIT_CONFIG_GLOBAL: '/dev/null' } }).stdout;
const slipway = (...args: string[]) => {
  const { exitCode } = execaSync(process.execPath, [join(root, 'dist/cli/main.js'), ...args], {
    stdio: 'inherit',
    reject: false,
  });
  if (exitCode !== 0) process.exit(exitCode);
};
const say = (text: string) => console.error(`\n# ${text}`);
function commit(message: string, files: Record<string, string>): void {
  for (const [name, text] of Object.entries(files)) writeFileSync(join(repo, name), `${text}\n`);
  git('add', '.');
  git('commit', '--message', message);
}

git('init', '--initial-branch=main');
for (const [key, value] of Object.entries({
  'user.name': 'Demo',
  'user.email': 'demo@example.com',
  'commit.gpgSign': 'false',
}))
  git('config', key, value);
commit('Add a greeting', { 'greeting.txt': 'Hello', 'test.sh': 'echo Hello | diff - greeting.txt' });
git('switch', '--create', 'greet-the-world');
commit('Expect a greeting for the world', { 'test.sh': 'echo "Hello, world" | diff - greeting.txt' });
git('update-ref', 'refs/pull/1/head', 'HEAD');
git('switch', 'main');
const head = git('rev-parse', 'refs/pull/1/head');

// A shell script stands in for the agent. It forgets the comma, until the check's output tells it.
const agent = `
  if [ -z "\${SLIPWAY_FEEDBACK-}" ]; then
    echo 'I will greet the world.'; echo 'Hello world' >greeting.txt
  else
    echo 'The test wants a comma. I will add it.'; sed -n 's/^< //p' "$SLIPWAY_FEEDBACK" >greeting.txt
  fi`;
const id = `greeter-${Date.now().toString(36)}`;

say(`Pull request 1 is at ${head.slice(0, 12)}, and its test fails. An agent is launched on exactly that commit.`);
const request = [
  '--id',
  id,
  '--repo',
  repo,
  '--pr',
  '1',
  '--expect-sha',
  head,
  '--check',
  'sh test.sh',
  '--attempts',
  '2',
];
slipway('run', ...request, '--', 'sh', '-c', agent);

say("The work that passed the check becomes one commit, on the pull request's branch.");
slipway('apply', id, '--into', repo, '--onto', 'greet-the-world', '--message', 'Greet the world');
console.log(git('show', '--format=%h %s', 'greet-the-world'));

say(
  'The link above opens this launch in the Temporal UI. `npm run -s slipway -- down` stops the server and the worker.',
);
