import { access, constants } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { execa } from 'execa';
import { isStackUp } from '../../client/embedded.ts';
import { getFromGateway } from '../../client/gateway.ts';
import { hostIsDown, listHostStatuses } from '../../client/host-status.ts';
import { listHosts } from '../../client/hosts.ts';
import { mapErrors, openSession, type Session } from '../../client/session.ts';
import { usesEmbeddedStack } from '../../client/target.ts';
import { requireWorker } from '../../client/workers.ts';
import { LaunchFailure, toFailure } from '../../contract/failure.ts';
import { isGitTooOld } from '../../contract/git-version.ts';
import { firstFew } from '../../contract/text.ts';
import { makeFolder } from '../../system/files.ts';
import { findHome, type Environment, type Home } from '../../system/home.ts';
import { probesOf } from '../../worker/probes.ts';
import type { Context } from '../context/context.ts';
import { table } from '../io/format.ts';
import { findTemporalCli } from '../stack/temporal-cli.ts';

interface Check {
  name: string;
  /** `warning` means that the check failed, but only some launches need what it checks. */
  status: 'ok' | 'warning' | 'failed';
  detail: string;
  hint?: string;
}

const VERSION_TIMEOUT_MS = 30_000;
const MARKS = { ok: '✓', warning: '!', failed: '✗' };

/** Checks the installation and the configuration. It leaves no process running. */
export default async function doctor({ env, output }: Context): Promise<void> {
  const home = findHome(env);
  const checks = [
    await check('git', () => checkGit(env)),
    await check(
      'git-lfs',
      () => gitVersion(env, 'lfs', 'Install git-lfs, for repositories that have LFS files.'),
      'warning',
    ),
    await check('data', () => checkHome(home)),
    ...(await checkConfiguration(home, env)),
    ...(await checkTemporal(env, home)),
  ];
  const rows = checks.flatMap(({ name, status, detail, hint }) => [
    [MARKS[status], name, detail],
    ...(hint ? [['', '', hint]] : []),
  ]);
  const ok = checks.every(({ status }) => status !== 'failed');
  output.report({ ok, checks }, table(rows).join('\n'));
  if (!ok) process.exitCode = 1;
}

async function check(
  name: string,
  probe: () => string | Promise<string>,
  statusOnError: Check['status'] = 'failed',
): Promise<Check> {
  try {
    return { name, status: 'ok', detail: await mapErrors(async () => probe()) };
  } catch (error) {
    const { message, hint } = toFailure(error);
    return { name, status: statusOnError, detail: message, hint };
  }
}

async function checkConfiguration(home: Home, env: Environment): Promise<Check[]> {
  const checks = [];
  for await (const { name, run, isRequired } of probesOf(home, env)) {
    checks.push(await check(name, run, isRequired ? 'failed' : 'warning'));
  }
  return checks;
}

async function gitVersion(env: Environment, command: '' | 'lfs', hint: string): Promise<string> {
  const { failed, stdout, code, exitCode, shortMessage } = await execa('git', [command, 'version'].filter(Boolean), {
    env,
    extendEnv: false,
    reject: false,
    timeout: VERSION_TIMEOUT_MS,
  });
  // Git exits with 1 for a command that it does not have.
  if (code === 'ENOENT' || exitCode === 1) throw new LaunchFailure('INVALID_CONFIG', 'It is not on PATH.', { hint });
  if (failed) throw new LaunchFailure('INVALID_CONFIG', `It could not be run: ${shortMessage ?? ''}`);
  return stdout;
}

async function checkGit(env: Environment): Promise<string> {
  const hint = 'Install git 2.39 or later.';
  const found = await gitVersion(env, '', hint);
  if (isGitTooOld(found)) throw new LaunchFailure('INVALID_CONFIG', `${found} is too old.`, { hint });
  return found;
}

async function checkHome({ root }: Home): Promise<string> {
  try {
    await makeFolder(root);
    await access(root, constants.W_OK);
    return root;
  } catch {
    throw new LaunchFailure('INVALID_CONFIG', `${root} cannot be written to.`, {
      hint: 'Set SLIPWAY_HOME to a folder that you can write to.',
    });
  }
}

async function checkWorkers(session: Session): Promise<string> {
  await requireWorker(session);
  const names = (await listHosts(session.client, session.taskQueue)).map(({ name }) => name);
  return `The task queue ${session.taskQueue} is polled by ${firstFew(names.sort())}.`;
}

/** A warning for each host that is not up, and for each whose uploads are failing. */
async function checkHosts(session: Session): Promise<Check[]> {
  const hosts = await listHostStatuses(session).catch(() => []);
  return hosts.flatMap((host): Check[] => {
    const { message, hint } = hostIsDown('NO_WORKER', host);
    if (host.state !== 'up') return [{ name: 'host', status: 'warning', detail: message, hint }];
    const { pending = 0, pendingIds = [], problem } = host.storage ?? {};
    if (problem === undefined) return [];
    const detail = `Only ${host.name} (${host.id}) has the latest state of ${pending} of its launches: ${firstFew(pendingIds)}.`;
    return [{ name: 'uploads', status: 'warning', detail, hint: problem }];
  });
}

async function checkTemporal(env: Environment, home: Home): Promise<Check[]> {
  if (usesEmbeddedStack(env) && !(await isStackUp(home))) {
    const describeStack = () => {
      const cli = findTemporalCli(home, env);
      return `The embedded stack is down, and starts on first use${cli === undefined ? ', after installing the Temporal CLI' : ` with ${cli}`}.`;
    };
    return [await check('Temporal', describeStack)];
  }

  const sessions: Session[] = [];
  const server = await check('Temporal', async () => {
    const session = await openSession({ env });
    sessions.push(session);
    const { namespace } = session.client.options;
    await session.client.workflowService.describeNamespace({ namespace });
    return `The server responds, and has the namespace ${namespace}.`;
  });
  const [session] = sessions;
  try {
    if (!session || server.status !== 'ok') return [server];
    return [
      server,
      await check('worker', () => checkWorkers(session)),
      ...(await checkHosts(session)),
      await check(
        'gateway',
        async () =>
          text(await getFromGateway(session, undefined, 'host')).then(
            () => 'The gateway responds, and accepts the token.',
          ),
        'warning',
      ),
    ];
  } finally {
    await session?.close();
  }
}
