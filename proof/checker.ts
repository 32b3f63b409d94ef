// Judges a chaos run with none of Slipway's code: from Temporal's histories, git, /proc, and what the scripts wrote down.
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Client, WorkflowHandle } from '@temporalio/client';

/** What was asked for, and what is to come of it. */
export interface Expected {
  id: string;
  head: string;
  /** The failure that it is meant to end with. */
  code?: string;
  /** The scripts that are to start, once each. */
  scripts: ('setup' | 'agent')[];
  /** What its agent writes to the file `work`. */
  work?: string;
}

export interface Scene {
  client: Client;
  /** Each script appends its launch's id, its own name and HEAD. */
  ledger: string;
  homes: string[];
  /** In the environment of the workers, and of all that they start. */
  marker: string;
}

export const FAULTS = ['lost', 'wrongCommit', 'startedTwice', 'retried', 'snapshotMissing', 'leftOver'] as const;

/** The ids, or the paths and processes, that have each fault. */
export type Verdict = Record<(typeof FAULTS)[number], string[]> & { reattached: number };

const read = (path: string) => (existsSync(path) ? readFileSync(path, 'utf8') : '');
const list = (folder: string) => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []);

export async function check(launches: Expected[], scene: Scene): Promise<Verdict> {
  const verdict = { ...Object.fromEntries(FAULTS.map((fault) => [fault, []])), reattached: 0 } as unknown as Verdict;
  const ledger = read(scene.ledger).trim().split('\n');
  const snapshots = listSnapshots(scene.homes);
  for (const launch of launches) {
    const { id, head, code, scripts, work = '' } = launch;
    const starts = ledger.map((line) => line.split(' ')).filter(([who]) => who === id);
    const countOf = (script: string) => starts.filter(([, name]) => name === script).length;
    const history = readHistory(await eventsOf(scene, id));
    const isKept = (it: Snapshot) => it.id === id && it.parents === head && workIn(it) === work;
    const faults = {
      lost: history.ending !== (code ?? 'completed') || scripts.some((script) => countOf(script) === 0),
      wrongCommit: starts.some(([, , commit]) => commit !== head),
      startedTwice: countOf('setup') > 1 || countOf('agent') > 1,
      retried: history.isRetried || (code !== undefined && starts.length > scripts.length),
      snapshotMissing: scripts.includes('agent') && !snapshots.some(isKept),
    };
    for (const [fault, has] of Object.entries(faults)) if (has) verdict[fault as keyof typeof faults].push(id);
    verdict.reattached += history.reattached;
  }
  return verdict;
}

/** To be asked after gc, with the workers stopped. */
export function findLeftovers({ homes, marker }: Scene): string[] {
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

export async function eventsOf({ client }: Scene, id: string): Promise<Events> {
  return (await client.workflow.getHandle(id).fetchHistory()).events ?? [];
}

export function readHistory(events: Events) {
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
    reattached: events.filter((event) => event.activityTaskTimedOutEventAttributes).length,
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

function workIn({ store, ref }: Snapshot): string {
  return git(store, 'ls-tree', ref, 'work') && git(store, 'show', `${ref}:work`);
}
