import { readFileSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { setImmediate } from 'node:timers/promises';
import * as z from 'zod';
import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure, launchNotFound, messageOf } from '../../contract/failure.ts';
import { isMapping } from '../../contract/parse.ts';
import { ifPresent, readText, writeDurably } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import { createKeyedMutex } from '../../system/keyed-mutex.ts';
import { launchName } from '../../system/launch-name.ts';
import { waitingFor } from '../../system/waits.ts';
import { lastRun, RECORD_VERSION, recordSchema, type LaunchRecord, type RunRecord } from './record.ts';

export type RecordStore = ReturnType<typeof openRecordStore>;

/** Stores one file per launch, so that a corrupt file affects no other launch. Each change replaces the whole file. */
export function openRecordStore(home: Home, onChange: (id: string) => void = () => undefined) {
  const mutex = createKeyedMutex();
  // This wait cannot be aborted: it lasts only for other writes of the same file, and a stop needs such a write itself.
  const withLock = <T>(id: string, work: () => Promise<T>) => mutex(id, work, waitingFor("the launch's record"));
  const openRuns = new Map<string, RunRecord>();

  async function read(id: string): Promise<LaunchRecord | undefined> {
    try {
      // A synchronous read of so small a file is cheaper than the thread pool. `setImmediate` keeps a loop over many
      // records from blocking the event loop.
      return await ifPresent(
        setImmediate().then(() => decodeRecord(JSON.parse(readFileSync(home.record(id), 'utf8')))),
      );
    } catch (error) {
      throw new LaunchFailure('RECORD_UNREADABLE', `${home.record(id)} cannot be read: ${messageOf(error)}`, {
        hint: `Restore it from a backup. Its workspace and log are untouched; \`${commandLine('rm', id, '--force')}\` discards them.`,
      });
    }
  }

  /** Replaces the record with what `next` returns. No other change can happen between the read and the write. */
  function replace(id: string, next: (record: LaunchRecord | undefined) => LaunchRecord): Promise<LaunchRecord> {
    return withLock(id, async () => {
      const existing = await read(id);
      const record = next(existing);
      if (!existing && launchName(id) !== id) await writeDurably(home.idFile(launchName(id)), id);
      await writeDurably(home.record(id), `${JSON.stringify(record, undefined, 2)}\n`);
      updateOpenRuns(id, record);
      if (!record.spare) onChange(id);
      return record;
    });
  }

  function updateOpenRuns(id: string, record: LaunchRecord | undefined): void {
    if (record && !record.spare && !lastRun(record).end) openRuns.set(id, lastRun(record));
    else openRuns.delete(id);
  }

  /** The id of the launch or spare that has this name. Undefined if it takes a lookup, and this host has no such launch. */
  async function idOf(name: string): Promise<string | undefined> {
    if (launchName(name) === name) return name;
    const id = await readText(home.idFile(name));
    return id !== undefined && launchName(id) === name ? id : undefined;
  }

  let markAllLoaded = (): void => undefined;
  const allLoaded = new Promise<void>((resolve) => (markAllLoaded = resolve));

  return {
    read,
    async require(id: string): Promise<LaunchRecord> {
      const record = await read(id);
      if (!record) throw launchNotFound(id);
      return record;
    },
    replace,
    update: (id: string, change: (record: LaunchRecord) => void) =>
      replace(id, (record) => {
        if (!record) throw launchNotFound(id);
        change(record);
        return record;
      }),
    /** The runs that have not ended, by launch id. An earlier worker's run appears once its record has been loaded. */
    openRuns: openRuns as ReadonlyMap<string, RunRecord>,
    /** Reads a launch's record from disk, and updates `openRuns` from it. */
    load: (id: string) =>
      withLock(id, async () => {
        openRuns.delete(id);
        const record = await read(id);
        updateOpenRuns(id, record);
        return record;
      }),
    /** Resolves once the records that earlier workers left have all been loaded into `openRuns`. */
    allLoaded,
    markAllLoaded,
    idOf,
    async ids(): Promise<string[]> {
      const ids = [];
      for (const name of (await ifPresent(readdir(home.launches))) ?? []) ids.push(await idOf(name));
      return ids.filter((id) => id !== undefined);
    },
  };
}

/** Checks a stored record, and migrates it to the current format. */
export function decodeRecord(value: unknown): LaunchRecord {
  if (isMapping(value) && typeof value.version === 'number' && value.version > RECORD_VERSION) {
    throw new Error(`a newer Slipway wrote it, in format ${value.version}.`);
  }
  // Format 2 only adds optional fields to format 1.
  const parsed = recordSchema.safeParse(isMapping(value) && value.version === 1 ? { ...value, version: 2 } : value);
  if (!parsed.success) throw new Error(z.prettifyError(parsed.error).split('\n', 2).join(' '));
  return parsed.data;
}
