// Checks a chaos run without using Slipway's code. It reads Temporal's histories, git, /proc, what the forge has
// received, and the scripts' ledger file.
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Client, WorkflowHandle } from '@temporalio/client';

const SCRIPTS = ['setup', 'agent', 'check'] as const;
type Script = (typeof SCRIPTS)[number];

/** The expected outcome of one launch. */
export interface Expected {
  id: string;
  head: string;
  /** The expected failure code. Absent if the launch should complete. */
  code?: string;
  /** How often each script should start: the agent and the check once for each turn. */
  starts: Record<Script, number>;
  /** A pull request has the agent's text in the file `work`, and a review has it as its body. */
  publishes: 'pullRequest' | 'review';
  /** The agent's text in its last turn. No other passes the check. */
  text: string;
}

export interface CheckContext {
  client: Client;
  /**
   * The path of a file to which each script appends a line when it starts: the launch's id, the script's name and HEAD.
   */
  ledger: string;
  homes: string[];
  /** The path of the forge's repository, and what was posted to its API. */
  forge: { origin: string; pulls: { head: string; title: string }[]; reviews: { body: string; commit_id?: string }[] };
  /** A `NAME=value` entry in the environment of the workers and of every process that they start. */
  marker: string;
}

export const VIOLATIONS = [
  'lost',
  'wrongCommit',
  'startedTwice',
  'retried',
  'snapshotMissing',
  'notPublishedOnce',
  'publishedUnchecked',
  'leftOver',
] as const;

/** For each kind of violation, the ids of the affected launches. For `leftOver`, the paths and processes. */
export type CheckReport = Record<(typeof VIOLATIONS)[number], string[]> & { interruptedSteps: number };

const read = (path: string) => (existsSync(path) ? readFileSync(path, 'utf8') : '');
const list = (folder: string) => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []);

export async function check(launches: Expected[], context: CheckContext): Promise<CheckReport> {
  const report = {
    ...Object.fromEntries(VIOLATIONS.map((violation) => [violation, []])),
    interruptedSteps: 0,
  } as unknown as CheckReport;
  const ledger = read(context.ledger).trim().split('\n');
  const snapshots = listSnapshots(context.homes);
  for (const launch of launches) {
    const { id, head, code, publishes, text } = launch;
    const starts = ledger.map((line) => line.split(' ')).filter(([launchId]) => launchId === id);
    const countOf = (script: string) => starts.filter(([, name]) => name === script).length;
    const history = summarizeHistory(await fetchEvents(context, id));
    const work = publishes === 'pullRequest' ? text : '';
    const hasExpectedWork = (it: Snapshot) => it.id === id && it.parents === head && readWorkFile(it) === work;
    const published = listPublished(context, id);
    const hasExtraStart = SCRIPTS.some((script) => countOf(script) > launch.starts[script]);
    const violations = {
      lost:
        history.ending !== (code ?? 'completed') || SCRIPTS.some((script) => countOf(script) < launch.starts[script]),
      wrongCommit: starts.some(([, , commit]) => commit !== head),
      startedTwice: hasExtraStart,
      retried: history.isRetried || (code !== undefined && hasExtraStart),
      snapshotMissing: launch.starts.agent > 0 && !snapshots.some(hasExpectedWork),
      notPublishedOnce: published.length !== (code === undefined ? 1 : 0),
      publishedUnchecked: published.some((it) => it.text !== text || it.head !== head),
    };
    for (const [violation, isFound] of Object.entries(violations))
      if (isFound) report[violation as keyof typeof violations].push(id);
    report.interruptedSteps += history.interruptedSteps;
  }
  return report;
}

/** A launch's pull requests and reviews, each with the commit that it is based on, and its text. */
function listPublished({ forge: { origin, pulls, reviews } }: CheckContext, id: string) {
  const branches = pulls.filter(({ title }) => title === id).map(({ head }) => head.replace(/^.*?:/, ''));
  // A file beside `work` could only be the check's.
  const textOf = (ref: string) =>
    git(origin, 'diff', '--name-only', `${ref}^`, ref) === 'work' ? readWorkFile({ store: origin, ref }) : undefined;
  return [
    ...branches.map((ref) => ({ head: git(origin, 'rev-parse', `${ref}^`), text: textOf(ref) })),
    ...reviews
      .map(({ body, commit_id: head }) => ({ head, text: body.split('\n').at(-1) }))
      .filter(({ text }) => text?.startsWith(`${id} `)),
  ];
}

/** Lists the remaining processes, workspaces and launch folders. Call it after gc, with the workers stopped. */
export function findLeftovers({ homes, marker }: CheckContext): string[] {
  const readProc = (pid: string, name: string) => {
    try {
      return readFileSync(`/proc/${pid}/${name}`, 'utf8').split('\0');
    } catch {
      return [];
    }
  };
  const pids = readdirSync('/proc').filter((pid) => /^\d+$/.test(pid) && readProc(pid, 'environ').includes(marker));
  return [
    ...pids.map((pid) => readProc(pid, 'cmdline').join(' ')),
    ...homes.flatMap((home) => [...list(join(home, 'workspaces')), ...list(join(home, 'launches'))]),
  ];
}

type Events = NonNullable<Awaited<ReturnType<WorkflowHandle['fetchHistory']>>['events']>;

export async function fetchEvents({ client }: CheckContext, id: string): Promise<Events> {
  return (await client.workflow.getHandle(id).fetchHistory()).events ?? [];
}

export function summarizeHistory(events: Events) {
  const last = events.at(-1);
  const codeOf = (failed?: { failure?: { applicationFailureInfo?: { type?: string | null } | null } | null } | null) =>
    failed?.failure?.applicationFailureInfo?.type;
  const failedAt = events.findIndex(
    ({ activityTaskFailedEventAttributes: failed }) => failed && codeOf(failed) !== 'WorkerShutdown',
  );
  const stepsAfterFailure = (failedAt < 0 ? [] : events.slice(failedAt)).flatMap(
    (event) => event.activityTaskScheduledEventAttributes?.activityType?.name ?? [],
  );
  return {
    ending: last?.workflowExecutionCompletedEventAttributes
      ? 'completed'
      : codeOf(last?.workflowExecutionFailedEventAttributes),
    isRetried:
      stepsAfterFailure.some((name) => name !== 'failLaunch') ||
      events.some((event) => (event.activityTaskStartedEventAttributes?.attempt ?? 1) > 1),
    interruptedSteps: events.filter(
      (event) =>
        event.activityTaskTimedOutEventAttributes ??
        codeOf(event.activityTaskFailedEventAttributes) === 'WorkerShutdown',
    ).length,
  };
}

interface Snapshot {
  id: string;
  store: string;
  ref: string;
  parents: string;
}

function git(store: string, ...args: string[]): string {
  return execFileSync('git', ['--git-dir', store, ...args], { encoding: 'utf8' }).trim();
}

function listSnapshots(homes: string[]): Snapshot[] {
  const stores = homes.flatMap((home) => list(join(home, 'snapshots'))).filter((path) => path.endsWith('.git'));
  return stores.flatMap((store) =>
    git(store, 'for-each-ref', '--format=%(refname)\t%(parent)', 'refs/slipway/snapshots')
      .split('\n')
      .map((line) => line.split('\t'))
      .map(([ref = '', parents = '']) => ({ id: ref.split('/')[3] ?? '', store, ref, parents })),
  );
}

function readWorkFile({ store, ref }: Pick<Snapshot, 'store' | 'ref'>): string {
  return git(store, 'ls-tree', ref, 'work') && git(store, 'show', `${ref}:work`);
}
