import { join } from 'node:path';
import type { FailureCode } from '../../contract/failure-codes.ts';
import type { Environment } from '../../system/home.ts';
import type { Command, Machine } from '../../system/machine.ts';
import type { Waiter } from '../../system/waits.ts';
import { secretsIn } from '../env/filter.ts';
import { withGitConfig, type ConfigEntry } from '../env/git-config.ts';
import { CORRUPTION, gitFailure, isOutOfResources } from './failure.ts';
import { openHostConfig } from './host-config.ts';
import {
  anonymousEnvironment,
  configArguments,
  gitEnvironment,
  identityEnvironment,
  WORKER_MARKER,
} from './settings.ts';

export interface RemoteAccess {
  applyTo: (env: Environment) => Environment;
  /** Describes the source of the tokens, for messages. */
  source?: string;
}

export interface GitOptions extends Waiter {
  /** The code for failures that have no more specific code. */
  defaultErrorCode: FailureCode;
  /** Set in git's environment, so that the next worker can find any git process that this worker leaves. */
  marker?: string;
  /** How long a remote command may print nothing before it is killed. */
  stallMs?: number;
  onProgress?: (text: string) => void;
  /** Told when a remote command begins to wait for the network, until the returned function is called. */
  onSilence?: () => () => void;
  /** Settings for every command, passed in the environment. */
  configEntries?: ConfigEntry[];
  /** The credentials for remote commands. Without them, git uses the machine's own. */
  access?: () => Promise<RemoteAccess | undefined>;
  /** The values to mask in a failure, in addition to the secrets in the machine's environment. */
  secrets?: () => string[];
}

export interface CallOptions extends Pick<Command, 'input' | 'inputFile' | 'encoding'> {
  /** Replaces `GitOptions.signal` for this call. */
  signal?: AbortSignal;
  env?: Environment;
  config?: Record<string, string>;
  defaultErrorCode?: FailureCode;
  /** The call fails if stderr matches this, even if git exits with 0. */
  failsOn?: RegExp;
  /** A URL to contact with the host's proxy and certificates, but with none of the host's credentials. */
  anonymousUrl?: string;
  /** Replaces `GitOptions.access` for this call. */
  access?: RemoteAccess;
}

/** Runs git in one repository. Each call returns stdout without its final newline. */
export interface Repository {
  /** Runs with no global or system configuration. */
  run(args: string[], options?: CallOptions): Promise<string>;
  /**
   * Like `run`, but returns undefined if git answers "no": by exiting with 1, or with an error that matches `meansNo`.
   * Any other failure throws, and so does a "no" from a damaged repository.
   */
  tryRun(args: string[], options?: CallOptions & { meansNo?: RegExp }): Promise<string | undefined>;
  /**
   * Like `run`, but returns undefined for any error status, unless the machine ran out of disk, memory or descriptors.
   * Use it only where that is the safe answer.
   */
  runIgnoringFailure(args: string[], options?: CallOptions): Promise<string | undefined>;
  /** Like `run`, for a command whose output is also valid when it exits with 1. */
  runWithStatus(args: string[], options?: CallOptions): Promise<{ isSuccess: boolean; output: string }>;
  /** Runs with the host's git configuration, which has the credentials and network settings for `remote`. */
  runRemote(remote: string, args: string[], options?: CallOptions): Promise<string>;
  /** Runs with the host's git configuration, for a local command that must act as the user's own git would. */
  runWithHostConfig(args: string[], options?: CallOptions): Promise<string>;
}

interface CallMode {
  remote?: string;
  hasHostConfig?: boolean;
  isAnswer?: (status: number, stderr: string) => boolean;
}

export interface RepositoryOptions {
  gitDir?: string;
  workTree?: string;
  /** Variables for every call, such as GIT_INDEX_FILE. */
  env?: Environment;
  config?: Record<string, string>;
  /** Settings passed in the environment, so they may repeat a key or hold a secret. `config` overrides them. */
  configEntries?: ConfigEntry[];
  /** The folder that relative paths in the configuration start from, if there is no work tree. Default: `/`. */
  cwd?: string;
}

export interface Git extends ReturnType<typeof openHostConfig> {
  at: (options: RepositoryOptions) => Repository;
  /** For commands that need no repository, or that make one. */
  standalone: Repository;
  bare: (gitDir: string) => Repository;
  workTree: (workTree: string) => Repository;
  /** The same git, with other options. */
  with: (overrides: Partial<GitOptions>) => Git;
}

/** The one way to run git: with argument arrays, without hooks, and without a prompt. */
export function createGit(machine: Machine, settings: GitOptions): Git {
  const { defaultErrorCode, signal, marker, stallMs, onWait, onProgress, onSilence, secrets = () => [] } = settings;

  const hostConfig = openHostConfig(machine, defaultErrorCode, signal);

  function at({ gitDir, workTree, env, config, configEntries = [], cwd = '/' }: RepositoryOptions): Repository {
    // With both paths explicit, git does not search parent folders for a repository, and accepts this one whoever owns
    // it.
    const location = [
      ...(gitDir === undefined ? [] : [`--git-dir=${gitDir}`]),
      ...(workTree === undefined
        ? []
        : ['-C', workTree, `--work-tree=${workTree}`, '-c', `safe.directory=${workTree}`]),
    ];

    async function call(
      args: string[],
      options: CallOptions = {},
      { remote, hasHostConfig = remote !== undefined, isAnswer }: CallMode = {},
    ) {
      const isRemote = remote !== undefined;
      const { anonymousUrl: url } = options;
      const access = isRemote && url === undefined ? (options.access ?? (await settings.access?.())) : undefined;
      const machineEnv = await machine.env();
      const baseEnv =
        url === undefined
          ? gitEnvironment(machineEnv, hasHostConfig)
          : anonymousEnvironment(machineEnv, [
              ...(await hostConfig.httpSettings(url)),
              ...(await hostConfig.protocolSettings()),
            ]);
      const entries = [...(settings.configEntries ?? []), ...configEntries];
      const configuredEnv = entries.length > 0 ? withGitConfig(baseEnv, entries) : baseEnv;
      const command: Command = {
        argv: ['git', ...location, ...configArguments({ ...config, ...options.config }), ...args],
        cwd,
        env: {
          ...(access?.applyTo(configuredEnv) ?? configuredEnv),
          ...identityEnvironment(),
          [WORKER_MARKER]: marker,
          ...env,
          ...options.env,
        },
        input: options.input,
        inputFile: options.inputFile,
        encoding: options.encoding,
        signal: options.signal ?? signal,
      };
      const result = await (isRemote ? runWatched(remote, command) : machine.run(command));
      const isSuccess = result.status === 0 && !options.failsOn?.test(result.stderr);
      if (isSuccess || (typeof result.status === 'number' && isAnswer?.(result.status, result.stderr)))
        return { isSuccess, output: result.stdout.replace(/\n$/, '') };
      const what = `git ${args[0] ?? ''}${isRemote ? ` ${args.includes('push') ? 'to' : 'of'} ${remote}` : ''}`;
      throw gitFailure(result, {
        what,
        defaultErrorCode: options.defaultErrorCode ?? defaultErrorCode,
        isRemote,
        secrets: [...secrets(), ...secretsIn(machineEnv)],
        source: access?.source,
      });
    }

    return {
      run: async (args, options) => (await call(args, options)).output,
      async tryRun(args, options) {
        const isAnswer: CallMode['isAnswer'] = (status, stderr) =>
          (status === 1 || options?.meansNo?.test(stderr) === true) &&
          !CORRUPTION.test(stderr) &&
          !isOutOfResources(stderr);
        const { isSuccess, output } = await call(args, options, { isAnswer });
        return isSuccess ? output : undefined;
      },
      async runIgnoringFailure(args, options) {
        const { isSuccess, output } = await call(args, options, { isAnswer: (_, stderr) => !isOutOfResources(stderr) });
        return isSuccess ? output : undefined;
      },
      runWithStatus: (args, options) => call(args, options, { isAnswer: (status) => status === 1 }),
      runRemote: async (remote, args, options) => (await call(args, options, { remote })).output,
      runWithHostConfig: async (args, options) => (await call(args, options, { hasHostConfig: true })).output,
    };
  }

  /** Runs a command that contacts a remote. Reports its progress, and each silence as a wait. */
  async function runWatched(remote: string, command: Command) {
    const beginWait = () => [onWait?.(`an answer from ${remote}`), onSilence?.()];
    let waits = beginWait();
    const endWait = () => {
      for (const end of waits) end?.();
    };
    let hasReceivedAll = false;
    const onOutput = (text: string) => {
      endWait();
      // After that, git checks what it has received, and may be silent for long.
      hasReceivedAll ||= /(?:Receiving|Unpacking) objects: 100%/.test(text);
      waits = hasReceivedAll ? [] : beginWait();
      const latest = text.match(/[A-Z][\w ]+: +\d+%[ -~]*(?=[\r\n])/g)?.at(-1);
      if (latest !== undefined) onProgress?.(latest.trim().slice(0, 100));
    };
    return machine.run({ ...command, stallMs, onOutput }).finally(endWait);
  }

  return {
    at,
    standalone: at({}),
    bare: (gitDir) => at({ gitDir }),
    workTree: (workTree) => at({ gitDir: join(workTree, '.git'), workTree }),
    with: (overrides) => createGit(machine, { ...settings, ...overrides }),
    ...hostConfig,
  };
}

/** Git and the machine that it runs on. */
export interface GitTools {
  git: Git;
  machine: Machine;
  /** The most that the changed files of one captured tree may add up to, as a size. Default: no limit. */
  maxChangedSize?: string;
}
