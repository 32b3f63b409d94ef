// What a host's runs have used. A launch's record has that, and its removal moves it to a file.
import { appendFile, mkdir, readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { messageOf } from '../../contract/failure.ts';
import { runSummarySchema } from '../../contract/run-summary.ts';
import { ifPresent, readText } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import { lastRun, type LaunchRecord } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';
import { summarizeRuns } from './runs.ts';

const entrySchema = runSummarySchema.extend({
  id: z.string(),
  /** The id of the launch's first run, because a launch's own id can be used again. */
  launch: z.string(),
  repo: z.string(),
  owner: z.string().optional(),
  agent: z.string().optional(),
  labels: z.record(z.string(), z.string()),
});

export type LedgerEntry = z.infer<typeof entrySchema>;

export interface LedgerDependencies {
  home: Home;
  records: Pick<RecordStore, 'read' | 'ids' | 'openRuns'>;
}

/** Call this before the record is removed. A second call does no harm. */
export async function keepUsage(home: Home, record: LaunchRecord): Promise<void> {
  const lines = entriesOf(record).map((entry) => JSON.stringify(entry));
  await mkdir(home.removedUsage, { recursive: true, mode: 0o700 });
  // The first newline ends a line that a full disk has cut short.
  await appendFile(join(home.removedUsage, fileOf(Date.now())), `\n${lines.join('\n')}\n`, {
    mode: 0o600,
    flush: true,
  });
}

/** The runs that are open, or that ended at `since` or later. */
export async function readLedger({ home, records }: LedgerDependencies, since: number, signal: AbortSignal) {
  const entries = new Map<string, LedgerEntry>();
  const warnings = [];
  const add = (entry: LedgerEntry) => {
    if (entry.endedAt === undefined || Date.parse(entry.endedAt) >= since)
      entries.set(`${entry.launch} ${entry.run}`, entry);
  };
  // The records come first, so that a launch which is removed meanwhile is found in the files.
  for (const id of await records.ids()) {
    signal.throwIfAborted();
    try {
      const changedAt = (await ifPresent(stat(home.record(id))))?.mtimeMs ?? 0;
      const record = changedAt >= since || records.openRuns.has(id) ? await records.read(id) : undefined;
      if (record) entriesOf(record).forEach(add);
    } catch (error) {
      warnings.push(`${id} is not counted: ${messageOf(error)}`);
    }
  }
  for (const file of (await ifPresent(readdir(home.removedUsage))) ?? []) {
    if (file < fileOf(since) || !file.endsWith('.jsonl')) continue;
    const path = join(home.removedUsage, file);
    const lines = ((await readText(path)) ?? '').split('\n').filter((line) => line.trim() !== '');
    const parsed = lines.flatMap(parseEntry);
    parsed.forEach(add);
    if (parsed.length < lines.length) warnings.push(`${path} has damaged lines, which are not counted.`);
  }
  return { entries: [...entries.values()], warnings };
}

function entriesOf(record: LaunchRecord): LedgerEntry[] {
  const { id, runs } = record;
  const { repo, owner, labels = {} } = lastRun(record).request;
  return summarizeRuns(runs).map((summary, index) => ({
    ...{ id, launch: runs[0].id, repo, owner, agent: runs[index]?.request.agent.name, labels },
    ...summary,
  }));
}

function fileOf(time: number): string {
  return `${new Date(time).toISOString().slice(0, 'YYYY-MM'.length)}.jsonl`;
}

function parseEntry(line: string): LedgerEntry[] {
  try {
    return [entrySchema.parse(JSON.parse(line))];
  } catch {
    return [];
  }
}
