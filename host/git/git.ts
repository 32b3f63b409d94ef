import { join } from 'node:path';
import type { FailureCode } from '../../contract/failure-codes.ts';
import type { Environment } from '../../system/home.ts';
import type { Command, Machine } from '../../system/machine.ts';
import { filterEnvironment, secretsIn } from '../env/filter.ts';
import type { ConfigEntry } from '../env/git-config.ts';
import { gitFailure } from './failure.ts';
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

export interface GitOptions {
  /** The code for failures that have no more specific code. */
  defaultErrorCode: FailureCode;
  signal?: AbortSignal;
  /** Set in git's environment, so that the next worker can find any git process that this worker leaves. */
  marker?: string;
  /** How long a remote command may print nothing before it is killed. */
  stallMs?: number;
  onProgress?: (text: string) => void;
  /** The credentials for remote commands. Without them, git uses the machine's own. */
  access?: () => Promise<RemoteAccess | undefined>;
  /** The values to mask in a failure, in addition to the secrets in the machine's environment. */
  secrets?: () => string[];
}

export interface CallOptions extends Pick<Command, 'input' | 'encoding'> {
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
  /** Like `run`, but returns undefined if git exits with an error status. */
  tryRun(args: string[], options?: CallOptions): Promise<string | undefined>;
  /** Like `run`, for a command whose output is also valid when it exits with 1. */
  runWithStatus(args: string[], options?: CallOptions): Promise<{ isSuccess: boolean; output: string }>;
  /** Runs with the host's git configuration, which has the credentials and network settings for `remote`. */
  runRemote(remote: string, args: string[], options?: CallOptions): Promise<string>;
}

export interface RepositoryOptions {
  gitDir?: string;
  workTree?: string;
  /** Variables for every call, such as GIT_INDEX_FILE. */
  env?: Environment;
  config?: Record<string, string>;
}

type UserGitConfig = Record<string, string> & { 'core.excludesFile': string };

export type Git = ReturnType<typeof createGit>;

/** The one way to run git: with argument arrays, without hooks, and without a prompt. */
export function createGit(machine: Machine, settings: GitOptions) {
  const { defaultErrorCode, signal, marker, stallMs, onProgress, secrets = () => [] } = settings;

  function at({ gitDir, workTree, env, config }: RepositoryOptions): Repository {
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
      remote?: string,
      isAllowedStatus?: (status: number) => boolean,
    ) {
      const isRemote = remote !== undefined;
      const { anonymousUrl: url } = options;
      const access = isRemote && url === undefined ? (options.access ?? (await settings.access?.())) : undefined;
      const machineEnv = await machine.env();
      const baseEnv =
        url === undefined
          ? gitEnvironment(machineEnv, isRemote)
          : anonymousEnvironment(machineEnv, [
              ...(await httpSettings(url)),
              ...(await readHostConfig('--get-regexp', '^protocol\\.')),
            ]);
      const result = await machine.run({
        argv: ['git', ...location, ...configArguments({ ...config, ...options.config }), ...args],
        cwd: '/',
        env: {
          ...(access?.applyTo(baseEnv) ?? baseEnv),
          ...identityEnvironment(),
          [WORKER_MARKER]: marker,
          ...env,
          ...options.env,
        },
        input: options.input,
        encoding: options.encoding,
        signal,
        ...(isRemote && { stallMs, onOutput: reportProgress }),
      });
      const isSuccess = result.status === 0 && !options.failsOn?.test(result.stderr);
      if (isSuccess || (typeof result.status === 'number' && isAllowedStatus?.(result.status)))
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
        const { isSuccess, output } = await call(args, options, undefined, () => true);
        return isSuccess ? output : undefined;
      },
      runWithStatus: (args, options) => call(args, options, undefined, (status) => status === 1),
      runRemote: async (remote, args, options) => (await call(args, options, remote)).output,
    };
  }

  /** Runs git to query the host's configuration, rather than parsing the files. Empty if git prints nothing. */
  async function queryHostGit(cwd: string, args: string[]): Promise<string> {
    const machineEnv = await machine.env();
    const authorEnv = filterEnvironment(machineEnv, (name) => /^GIT_AUTHOR_(?:NAME|EMAIL)$/.test(name));
    const env = { ...gitEnvironment(machineEnv, true), ...authorEnv };
    return (
      await machine.run({ argv: ['git', '-c', `safe.directory=${cwd}`, ...args], cwd, env, signal })
    ).stdout.trim();
  }

  /** The host's `http.*` settings that apply to a URL. */
  const httpSettings = (url: string) => readHostConfig('--get-urlmatch', 'http', url);

  async function readHostConfig(...query: string[]): Promise<ConfigEntry[]> {
    const listing = await queryHostGit('/', ['config', '-z', ...query]);
    return splitZ(listing).map((entry) => [entry.replace(/\n.*/s, ''), /\n(.*)/s.exec(entry)?.[1] ?? 'true']);
  }

  function reportProgress(text: string): void {
    const latest = text.match(/[A-Z][\w ]+: +\d+%[ -~]*(?=[\r\n])/g)?.at(-1);
    if (latest !== undefined) onProgress?.(latest.trim().slice(0, 100));
  }

  return {
    at,
    /** For commands that need no repository, or that make one. */
    standalone: at({}),
    bare: (gitDir: string) => at({ gitDir }),
    workTree: (workTree: string) => at({ gitDir: join(workTree, '.git'), workTree }),
    httpSettings,
    /** Applies the host's `url.<base>.insteadOf` rules to a URL. */
    rewriteUrl: async (url: string) => (await queryHostGit('/', ['ls-remote', '--get-url', '--', url])) || url,
    /** The author identity that the host's git uses in the repository at `cwd`, or by default outside any. */
    async user(cwd = '/') {
      const [, name, email] =
        /^(.*) <(.*)> /.exec(await queryHostGit(cwd, ['-c', 'user.useConfigOnly=true', 'var', 'GIT_AUTHOR_IDENT'])) ??
        [];
      return name === undefined || email === undefined ? undefined : { name, email };
    },
    /** The user's git settings that decide which files in a checkout are ignored, and what counts as a change. */
    async userConfig(cwd: string): Promise<UserGitConfig> {
      const { XDG_CONFIG_HOME, HOME = '/' } = await machine.env();
      const listing = await queryHostGit(cwd, [
        'config',
        '-z',
        '--path',
        '--get-regexp',
        '^core\\.(excludesfile|autocrlf|eol|filemode|symlinks)$',
      ]);
      const { 'core.excludesfile': excludesFile, ...rest } = Object.fromEntries(
        splitZ(listing).map((entry) => entry.split('\n') as [string, string]),
      );
      return {
        ...rest,
        'core.excludesFile': excludesFile || join(XDG_CONFIG_HOME || join(HOME, '.config'), 'git/ignore'),
      };
    },
  };
}

/** Git and the machine that it runs on. */
export interface GitTools {
  git: Git;
  machine: Machine;
}

/** Splits the NUL-separated output of a git command that was run with `-z`. */
export function splitZ(output: string): string[] {
  return output.split('\0').filter(Boolean);
}

/** Maps the full name of each ref that matches a pattern to its object id. */
export async function readRefs(repository: Repository, patterns: string[]): Promise<Map<string, string>> {
  const lines = await repository.run(['for-each-ref', '--format=%(refname) %(objectname)', ...patterns]);
  return new Map(lines === '' ? [] : lines.split('\n').map((line) => line.split(' ') as [string, string]));
}

export async function hasCommit(repository: Repository, commit: string): Promise<boolean> {
  return (await repository.tryRun(['cat-file', '-e', `${commit}^{commit}`])) !== undefined;
}

export async function isAncestor(repository: Repository, commit: string, of: string): Promise<boolean> {
  return (await repository.tryRun(['merge-base', '--is-ancestor', commit, of])) !== undefined;
}

/** The `git init` option for the hash algorithm that an object id uses. */
export function objectFormatOf(object: string): string {
  return `--object-format=${object.length === 64 ? 'sha256' : 'sha1'}`;
}
