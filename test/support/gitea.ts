import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, chownSync, copyFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort } from './ports.ts';
import { which } from './programs.ts';
import { until } from './wait.ts';

export type Gitea = Awaited<ReturnType<typeof startGitea>>;

/** Gitea refuses to run as root. */
const NOBODY = 65534;

/** A real Gitea on loopback, with the users `bot` and `author`. Pages hold two items, so that every list has several. */
export async function startGitea() {
  const root = mkdtempSync(join(tmpdir(), 'slipway-gitea-'));
  const host = `127.0.0.1:${await freePort()}`;
  const url = `http://${host}`;
  // That user may not be able to reach the program where it is installed.
  const program = join(root, 'gitea');
  copyFileSync(which('gitea'), program);
  chmodSync(program, 0o755);
  const settings = {
    server: `HTTP_ADDR=127.0.0.1\nHTTP_PORT=${host.split(':')[1]}\nROOT_URL=${url}/\nOFFLINE_MODE=true\nDISABLE_SSH=true`,
    database: `DB_TYPE=sqlite3\nPATH=${root}/gitea.db\nSQLITE_JOURNAL_MODE=WAL`,
    security: 'INSTALL_LOCK=true\nPASSWORD_HASH_ALGO=pbkdf2_v1',
    api: 'MAX_RESPONSE_ITEMS=2',
    'cron.update_checker': 'ENABLED=false',
    webhook: 'ALLOWED_HOST_LIST=loopback',
    actions: 'ENABLED=false',
    indexer: 'ISSUE_INDEXER_TYPE=db',
    log: 'LEVEL=Error',
  };
  const config = join(root, 'app.ini');
  writeFileSync(
    config,
    Object.entries(settings)
      .map(([name, lines]) => `[${name}]\n${lines}\n`)
      .join(''),
  );
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) for (const path of [root, config]) chownSync(path, NOBODY, NOBODY);
  const options = {
    ...user,
    cwd: root,
    env: { PATH: '/usr/bin:/bin', HOME: root, USER: 'nobody', GITEA_WORK_DIR: root },
  };
  const run = (...args: string[]) =>
    execFileSync(program, ['--config', config, ...args], { ...options, encoding: 'utf8' });

  run('migrate');
  const addUser = (name: string) => {
    const flags = [
      '--username',
      name,
      '--email',
      `${name}@example.com`,
      '--random-password',
      '--must-change-password=false',
    ];
    const output = run('admin', 'user', 'create', ...flags, '--access-token', '--access-token-scopes', 'all');
    return /\b[\da-f]{40}\b/.exec(output)?.[0] ?? '';
  };
  const tokens = { bot: addUser('bot'), author: addUser('author') };
  const server = spawn(program, ['--config', config, 'web'], { ...options, stdio: 'ignore' });
  await until(() =>
    fetch(`${url}/api/healthz`).then(
      ({ ok }) => ok,
      () => false,
    ),
  );

  async function api(as: keyof typeof tokens, method: string, path: string, body?: object) {
    const headers = { authorization: `token ${tokens[as]}`, 'content-type': 'application/json' };
    const response = await fetch(`${url}/api/v1${path}`, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return text === '' ? undefined : JSON.parse(text);
  }

  return {
    ...{ url, host, tokens, api },
    /** Every item of a list. */
    async list(path: string) {
      const items = [];
      for (let page = 1, more = [0]; more.length > 0; page++)
        items.push(...(more = await api('bot', 'GET', `${path}${path.includes('?') ? '&' : '?'}page=${page}`)));
      return items;
    },
    async close() {
      if (server.kill('SIGKILL')) await once(server, 'exit');
      rmSync(root, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
