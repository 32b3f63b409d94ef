// A run's activity is read from the end of its log. That works on every executor, and asks nothing of the launch's machine.
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { stripVTControlCharacters } from 'node:util';
import type { Activity } from '../../contract/activity.ts';
import type { Config } from '../../contract/config.ts';
import { milliseconds } from '../../contract/duration.ts';
import { parseLogLine, type StoredEntry } from '../../contract/log.ts';
import { shorten } from '../../contract/text.ts';
import { ifPresent } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import { lastRun } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';

const TAIL_BYTES = 256 * 1024;
const MAX_ACTION_CHARACTERS = 200;

/** The state is never `needs-input`, because the workflow has the open question. */
export async function readActivity(
  { home, records, config }: { home: Home; records: Pick<RecordStore, 'require'>; config: Pick<Config, 'timing'> },
  id: string,
): Promise<Activity> {
  const { steps, logOffset, isClosed } = lastRun(await records.require(id));
  const { size = 0, mtimeMs = 0 } = (await ifPresent(stat(home.log(id)))) ?? {};
  const step = Object.values(steps).at(-1);
  const isQuiet = Date.now() - Math.max(mtimeMs, step?.startedAt ?? 0) > milliseconds(config.timing.quiet);
  const state = isClosed ? 'working' : step?.name === 'runCheck' ? 'checking' : isQuiet ? 'quiet' : 'working';
  if (size <= logOffset) return { state };

  const tail = await text(createReadStream(home.log(id), { start: Math.max(logOffset, size - TAIL_BYTES) }));
  const entries = tail.split('\n').flatMap(parseLogLine);
  if (size - logOffset < TAIL_BYTES && entries.every(({ begins }) => begins)) return { state };
  // The file's own time is the host's, whatever the clock of a remote machine says.
  return { state, lastOutputAt: new Date(mtimeMs).toISOString(), lastAction: lastActionIn(entries) };
}

function lastActionIn(entries: StoredEntry[]): string | undefined {
  const source = entries.at(-1)?.source;
  const ofProcess = entries.slice(entries.findLastIndex((entry) => entry.begins ?? entry.source !== source) + 1);
  const linesOf = (view: StoredEntry['view']) =>
    stripVTControlCharacters(ofProcess.flatMap((entry) => (entry.view === view ? entry.text : [])).join(''))
      .split(/[\r\n]+/)
      .filter((line) => line.trim() !== '');
  const transcript = linesOf('readable');
  const toolCall = transcript.findLast((line) => line.startsWith('> '))?.slice(2);
  const line = toolCall ?? transcript.at(-1) ?? linesOf(undefined).at(-1);
  return line && shorten(line.trim().replace(/\s+/g, ' '), MAX_ACTION_CHARACTERS);
}
