import { delimiter } from 'node:path';
import { usesEmbeddedStack } from '../../client/target.ts';
import type { Failure, Result } from '../../contract/result.ts';
import { firstFew } from '../../contract/text.ts';
import { findHome, type Environment } from '../../system/home.ts';
import { readWorkerState } from '../../system/services.ts';

const GIT_TRANSPORT_VARIABLE = /^(?:SSH_AUTH_SOCK|GIT_SSH.*|GIT_SSL_.*|(?:GH|GITHUB|GITLAB)_.*TOKEN|https?_proxy)$/i;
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
 * Adds a hint to a failed result if the embedded worker lacks a variable or PATH entry that this caller has, and that
 * may explain the failure. The embedded worker keeps the environment of the command that first started it.
 */
export async function withStaleWorkerHint(result: Result, env: Environment): Promise<Result> {
  const { failure } = result;
  const worker =
    failure &&
    (ENVIRONMENT_FAILURES.includes(failure.code) || isAboutKey(failure)) &&
    (await readWorkerState(findHome(env)));
  if (!failure || !worker || !worker.isEmbedded || !usesEmbeddedStack(env)) return result;

  const workerFolders = worker.path.split(delimiter);
  const isProgramMissing = /program was not found|status 127|not installed|git could not be started/.test(
    failure.message,
  );
  const isOnHost = result.executor === 'local' || result.executor === 'worktree';
  const missingFolders =
    isProgramMissing && isOnHost ? (env.PATH ?? '').split(delimiter).filter((it) => !workerFolders.includes(it)) : [];
  const isNamedIn = (text: string, name: string) => name.length > 3 && text.split(/\W/).includes(name);
  // For a pull request, a variable named in a script's output does not count: its code never gets the worker's
  // variables. The clone and the fetch do use them.
  const isNeeded = (name: string) =>
    isNamedIn(failure.message, name) ||
    (isAboutKey(failure) && isNamedIn(failure.hint ?? '', name)) ||
    (failure.step === 'clone' || failure.step === 'fetchRef'
      ? result.credentials !== 'managed' && GIT_TRANSPORT_VARIABLE.test(name)
      : result.pr === undefined && isNamedIn(failure.output ?? '', name));
  const missingVariables = Object.keys(env).filter((name) => !worker.variables.includes(name) && isNeeded(name));

  const missing = [
    ...(missingFolders.length > 0 ? [`${firstFew(missingFolders, 3)} on its PATH`] : []),
    ...(missingVariables.length > 0 ? [firstFew(missingVariables, 5)] : []),
  ];
  if (missing.length === 0) return result;
  const hint = `The embedded worker was started without ${missing.join(', and without ')}, which you have: run \`slipway up --restart\`.`;
  return {
    ...result,
    failure: {
      ...failure,
      hint:
        (missingFolders.length > 0 && !failure.message.includes('not installed')) || !failure.hint
          ? hint
          : `${failure.hint} ${hint}`,
    },
  };
}

/** Behind the launch proxy, an agent without a key is refused before it starts. */
function isAboutKey({ code, field }: Failure): boolean {
  return code === 'AGENT_AUTH_FAILED' || field === 'agent.name';
}
