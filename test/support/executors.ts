import { describe, test } from '@jest/globals';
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
  ...['sandbox', 'docker', 'ssh', 'kubernetes', 'sprites'].map((executor): Subject => ({
    executor,
    isOnHost: false,
    on: (_, remote) => ({ repo: remote.url ?? remote.path, executor }),
    branch: (_, name) => name,
  })),
];

export const LOCAL = ALL[0] as Subject;

export const EVERY_EXECUTOR = ALL.map(({ executor }) => executor);
export const ON_HOST = ['local', 'worktree'];
export const REMOTE = EVERY_EXECUTOR.filter((name) => !ON_HOST.includes(name));
/** The sandbox stands for the executors with a machine, which differ only in how they get one, and a stream to it. */
export const EACH_KIND = [...ON_HOST, 'sandbox'];
/** For rules about carrying git's state from a machine to the host. */
export const ACROSS_MACHINES = ['local', 'sandbox'];
/** Adds a container and a shared machine, whose users, programs and logins are not the worker's. */
export const EACH_SYSTEM = [...EACH_KIND, 'docker', 'ssh'];

const isEverywhere = Boolean(process.env.TEST_EVERYWHERE);
const selected = process.env.TEST_EXECUTORS?.split(',') ?? (isEverywhere ? EVERY_EXECUTOR : ['local']);
for (const name of selected) if (!EVERY_EXECUTOR.includes(name)) throw new Error(`TEST_EXECUTORS: ${name} is unknown.`);

let hasRemoteSuite = false;
/** Whether this test file has a suite that runs on a remote executor. It is known once the file has loaded. */
export const usesRemoteExecutor = () => hasRemoteSuite;

const runsOn = ({ executor }: Subject, usual: string[]) =>
  selected.includes(executor) && (isEverywhere || usual.includes(executor));

/**
 * `describe`, once for each executor that it `appliesTo`. It runs on those in `usual` that TEST_EXECUTORS selects, and is
 * reported as skipped on the others. TEST_EVERYWHERE=1 runs it whatever `usual` says.
 */
export function describeOn(usual: string[], { appliesTo = EVERY_EXECUTOR } = {}) {
  return (title: string, body: (subject: Subject) => void) => {
    for (const subject of ALL.filter(({ executor }) => appliesTo.includes(executor))) {
      const runs = runsOn(subject, usual);
      hasRemoteSuite ||= runs && !subject.isOnHost;
      (runs ? describe : describe.skip)(title.replace('$executor', subject.executor), () => body(subject));
    }
  };
}

/** `test`, inside `describeOn`, for a test that usually runs on fewer executors than the rest of its suite. */
export function testOn(subject: Subject, usual: string[]): typeof test.skip {
  return runsOn(subject, usual) ? test : test.skip;
}

/** `test`, for a slow test whose subject a quicker one covers in part. It runs only with TEST_EVERYWHERE=1. */
export const slowTest: typeof test.skip = isEverywhere ? test : test.skip;

/** `test.each`, of which the `slow` cases are each a `slowTest`. */
export function testEach<Case>(usual: Case[], slow: Case[]) {
  return (title: string, body: (it: Case) => Promise<void>) => {
    test.each(usual)(title, body);
    slowTest.each(slow)(title, body);
  };
}
