import { join } from 'node:path';
import type { FailureCode } from '../../contract/failure.ts';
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
  /** Where its tokens come from, in words. */
  source?: string;
}

export interface GitOptions {
  /** The code of a failure that has no more exact one. */
  defaultErrorCode: FailureCode;
  signal?: AbortSignal;
  marker?: string;
  /** How long a remote may be silent. */
  stallMs?: number;
  onProgress?: (text: string) => void;
  /** How a remote is reached, where that is not just as the machine's own git does. */
  access?: () => Promise<RemoteAccess | undefined>;
  /** What is masked in a failure, beside the secrets in the machine's environment. */
  secrets?: () => string[];
}

export interface CallOptions extends Pick<Command, 'input' | 'encoding'> {
  env?: Environment;
  config?: Record<string, string>;
  defaultErrorCode?: FailureCode;
  /** A complaint that fails the call, even where git carries on after it. */
  failsOn?: RegExp;
  /** An address to reach with the host's proxy and certificates, and none of its ways to log in. */
  anonymousUrl?: string;
  /** Replaces `GitOptions.access` for this call. */
  access?: RemoteAccess;
}

/** Git in one place. Each call answers with the standard output, less its last line break. */
export interface Repository {
  /** Runs with no global or system configuration. */
  run(args: string[], options?: CallOptions): Promise<string>;
  /** As `run`, for a question that git answers "no" to by failing. */
  tryRun(args: string[], options?: CallOptions): Promise<string | undefined>;
  /** As `run`, for a command that also has an answer when it exits with 1. */
  runWithStatus(args: string[], options?: CallOptions): Promise<{ isSuccess: boolean; output: string }>;
  /** Runs with the host's configuration, which has its ways of reaching `remote`. */
  runRemote(remote: string, args: string[], options?: CallOptions): Promise<string>;
}

export interface RepositoryOptions {
  gitDir?: string;
  workTree?: string;
  /** For every call, such as the index to use. */
  env?: Environment;
  config?: Record<string, string>;
}

type UserGitConfig = Record<string, string> & { 'core.excludesFile': string };

export type Git = ReturnType<typeof createGit>;

/** The one way to run git: with argument arrays, without hooks, and without a prompt. */
export function createGit(machine: Machine, settings: GitOptions) {
  const { defaultErrorCode, signal, marker, stallMs, onProgress, secrets = () => [] } = settings;

  function at({ gitDir, workTree, env, config }: RepositoryOptions): Repository {
    // Naming both keeps git from walking up into another repository, and trusts this one whoever owns it.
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
      tolerates?: (status: number) => boolean,
    ) {
      const isRemote = remote !== undefined;
      const { anonymousUrl: url } = options;
      const access = isRemote && url === undefined ? (options.access ?? (await settings.access?.())) : undefined;
      const own = await machine.env();
      const surroundings =
        url === undefined
          ? gitEnvironment(own, isRemote)
          : anonymousEnvironment(own, [
              ...(await httpSettings(url)),
              ...(await hostSettings('--get-regexp', '^protocol\\.')),
            ]);
      const ran = await machine.run({
        argv: ['git', ...location, ...configArguments({ ...config, ...options.config }), ...args],
        cwd: '/',
        env: {
          ...(access?.applyTo(surroundings) ?? surroundings),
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
      const isSuccess = ran.status === 0 && !options.failsOn?.test(ran.stderr);
      if (isSuccess || (typeof ran.status === 'number' && tolerates?.(ran.status)))
        return { isSuccess, output: ran.stdout.replace(/\n$/, '') };
      const what = `git ${args[0] ?? ''}${isRemote ? ` ${args.includes('push') ? 'to' : 'of'} ${remote}` : ''}`;
      throw gitFailure(ran, {
        what,
        defaultErrorCode: options.defaultErrorCode ?? defaultErrorCode,
        isRemote,
        secrets: [...secrets(), ...secretsIn(own)],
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

  /** Git reads its own configuration better than any parser. Empty where it has no answer. */
  async function askHost(cwd: string, args: string[]): Promise<string> {
    const own = await machine.env();
    const named = filterEnvironment(own, (name) => /^GIT_AUTHOR_(?:NAME|EMAIL)$/.test(name));
    const env = { ...gitEnvironment(own, true), ...named };
    return (
      await machine.run({ argv: ['git', '-c', `safe.directory=${cwd}`, ...args], cwd, env, signal })
    ).stdout.trim();
  }

  /** The host's `http.*` settings that hold for an address. */
  const httpSettings = (url: string) => hostSettings('--get-urlmatch', 'http', url);

  async function hostSettings(...question: string[]): Promise<ConfigEntry[]> {
    const listing = await askHost('/', ['config', '-z', ...question]);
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
    /** An address after the host's URL rewrites. */
    rewritten: async (url: string) => (await askHost('/', ['ls-remote', '--get-url', '--', url])) || url,
    /** The person that the host's git commits as, in a repository or outside any. */
    async user(cwd = '/') {
      const [, name, email] =
        /^(.*) <(.*)> /.exec(await askHost(cwd, ['-c', 'user.useConfigOnly=true', 'var', 'GIT_AUTHOR_IDENT'])) ?? [];
      return name === undefined || email === undefined ? undefined : { name, email };
    },
    /** The settings by which this person's git decides what is ignored, and what counts as a change, in a checkout. */
    async userConfig(cwd: string): Promise<UserGitConfig> {
      const { XDG_CONFIG_HOME, HOME = '/' } = await machine.env();
      const listing = await askHost(cwd, [
        'config',
        '-z',
        '--path',
        '--get-regexp',
        '^core\\.(excludesfile|autocrlf|eol|filemode|symlinks)$',
      ]);
      const { 'core.excludesfile': ignored, ...rest } = Object.fromEntries(
        splitZ(listing).map((entry) => entry.split('\n') as [string, string]),
      );
      return { ...rest, 'core.excludesFile': ignored || join(XDG_CONFIG_HOME || join(HOME, '.config'), 'git/ignore') };
    },
  };
}

/** Git and the machine that it runs on. */
export interface GitTools {
  git: Git;
  machine: Machine;
}

/** The items of output that git separated with NUL, under `-z`. */
export function splitZ(output: string): string[] {
  return output.split('\0').filter(Boolean);
}

/** The object of each ref that matches a pattern, by the ref's full name. */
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

/** `git init`'s option for a repository that is to hold this object. */
export function objectFormatOf(object: string): string {
  return `--object-format=${object.length === 64 ? 'sha256' : 'sha1'}`;
}
