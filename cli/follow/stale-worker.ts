import { delimiter } from 'node:path';
import type { Result } from '../../contract/result.ts';
import { firstFew } from '../../contract/text.ts';
import { findHome, type Environment } from '../../system/home.ts';
import { readWorkerState } from '../../system/services.ts';

const TRANSPORT = /^(?:SSH_AUTH_SOCK|GIT_SSH.*|GIT_SSL_.*|(?:GH|GITHUB|GITLAB)_.*TOKEN|https?_proxy)$/i;
const ENVIRONMENT_FAILURES = [
  'CLONE_FAILED',
  'AUTH_FAILED',
  'LFS_FAILED',
  'SETUP_FAILED',
  'AGENT_START_FAILED',
  'AGENT_FAILED',
  'AGENT_AUTH_FAILED',
];

/**
 * The embedded worker has the environment of whichever command first started it. Where a launch failed for what may be
 * the lack of something that this caller has, the hint names it.
 */
export async function withStaleWorkerHint(result: Result, env: Environment): Promise<Result> {
  const { failure } = result;
  const worker = failure && ENVIRONMENT_FAILURES.includes(failure.code) && (await readWorkerState(findHome(env)));
  if (!failure || !worker || !worker.isEmbedded || env.TEMPORAL_ADDRESS) return result;

  const workerFolders = worker.path.split(delimiter);
  const isProgramMissing = /program was not found|status 127|not installed|git could not be started/.test(
    failure.message,
  );
  const isOnHost = result.executor === 'local' || result.executor === 'worktree';
  const folders =
    isProgramMissing && isOnHost ? (env.PATH ?? '').split(delimiter).filter((it) => !workerFolders.includes(it)) : [];
  // A pull request's code gets no key from any worker, but its clone does.
  const isNamedIn = (text: string, name: string) => name.length > 3 && text.split(/\W/).includes(name);
  const isNeeded = (name: string) =>
    isNamedIn(failure.message, name) ||
    (failure.code === 'AGENT_AUTH_FAILED' && isNamedIn(failure.hint ?? '', name)) ||
    (failure.step === 'clone' || failure.step === 'fetchRef'
      ? result.credentials !== 'managed' && TRANSPORT.test(name)
      : result.pr === undefined && isNamedIn(failure.output ?? '', name));
  const keys = Object.keys(env).filter((name) => !worker.variables.includes(name) && isNeeded(name));

  const lacks = [
    ...(folders.length > 0 ? [`${firstFew(folders, 3)} on its PATH`] : []),
    ...(keys.length > 0 ? [firstFew(keys, 5)] : []),
  ];
  if (lacks.length === 0) return result;
  const hint = `The embedded worker was started without ${lacks.join(', and without ')}, which you have: run \`slipway up --restart\`.`;
  return {
    ...result,
    failure: {
      ...failure,
      hint:
        (folders.length > 0 && !failure.message.includes('not installed')) || !failure.hint
          ? hint
          : `${failure.hint} ${hint}`,
    },
  };
}
