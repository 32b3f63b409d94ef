import { test } from '@jest/globals';
import { git, type Remote } from './git.ts';
import type { Sandbox } from './sandbox.ts';

/** What the shared suites need to know of an executor. */
export interface Subject {
  executor: string;
  /** Whether its processes start from the worker's environment. */
  isOnHost: boolean;
  /** The request's fields for a launch whose origin is `remote`. */
  on(sandbox: Sandbox, remote: Remote & { url?: string }): { repo: string; executor: string };
  /** The branch that the workspace is on, where the selection's local branch would be `name`. */
  branch(id: string, name: string): string;
}

const ALL: Subject[] = [
  {
    executor: 'local',
    isOnHost: true,
    on: (_, remote) => ({ repo: remote.url ?? remote.path, executor: 'local' }),
    branch: (_, name) => name,
  },
  {
    executor: 'worktree',
    isOnHost: true,
    on(sandbox, remote) {
      const repo = sandbox.path('checkout');
      git('/', 'clone', '--quiet', '--no-local', remote.path, repo);
      if (remote.url) git(repo, 'remote', 'set-url', 'origin', remote.url);
      return { repo, executor: 'worktree' };
    },
    branch: (id) => `slipway/${id}`,
  },
  ...['docker', 'ssh', 'kubernetes', 'sprites'].map((executor): Subject => ({
    executor,
    isOnHost: false,
    on: (_, remote) => ({ repo: remote.url ?? remote.path, executor }),
    branch: (_, name) => name,
  })),
];

export const LOCAL = ALL[0] as Subject;

/** `npm test` runs the shared suites on `local`. TEST_EXECUTORS names others, with commas between them. */
export const SUBJECTS = ALL.filter(({ executor }) =>
  (process.env.TEST_EXECUTORS ?? 'local').split(',').includes(executor),
);

/**
 * `test`, for a detail of code that the executors share. To keep CI in its time it runs on the executors that are named
 * here, and on the others only with TEST_DETAILS=1.
 */
export function detailsOn({ executor }: Subject, always = ['local']): typeof test {
  const nothing = Object.assign(() => undefined, { each: () => () => undefined });
  return always.includes(executor) || process.env.TEST_DETAILS ? test : (nothing as never);
}

/** For a long suite: one executor of each kind, since the remote ones differ only in how they carry a stream. */
export const KINDS = SUBJECTS.filter(
  ({ executor, isOnHost }) => isOnHost || executor === 'docker' || process.env.TEST_DETAILS,
);
