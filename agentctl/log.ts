import { appendFileSync } from 'node:fs';
import type { ProcessName, StoredEntry } from '../contract/log.ts';
import { createMasker } from '../contract/mask.ts';
import { lastLines, OUTPUT_CHARACTERS } from '../contract/text.ts';
import type { ProcessSpec } from './protocol.ts';

export type Log = ReturnType<typeof openLog>;

/** One process's part of a launch's log. */
export function openLog({ name, log, secrets }: ProcessSpec) {
  const append = logWriter(log);
  let source = name;
  let tails = { all: '', stderr: '' };

  function record(entry: Omit<StoredEntry, 'source'>): void {
    if (entry.text === '') return;
    const keep = (tail: string) => (tail + entry.text.slice(-OUTPUT_CHARACTERS)).slice(-OUTPUT_CHARACTERS);
    if (entry.view !== 'raw') tails.all = keep(tails.all);
    if (entry.stream === 'stderr') tails.stderr = keep(tails.stderr);
    append({ source, ...entry });
  }

  return {
    /** Masks what it is given, and logs it. An ending that could begin a secret waits for more, or for `flush`. */
    channel(stream: StoredEntry['stream'], view?: StoredEntry['view']) {
      const masker = createMasker(secrets);
      return {
        write(text: string) {
          record({ stream, view, text: masker.push(text) });
        },
        flush() {
          record({ stream, view, text: masker.flush() });
        },
      };
    },
    lastLines: (of: keyof typeof tails) => lastLines(tails[of]),
    /** What is printed from now on is this source's. */
    passTo(next: ProcessName) {
      source = next;
      tails = { all: '', stderr: '' };
    },
  };
}

export type Channel = ReturnType<Log['channel']>;

/** Appends to a log. A write that was cut short, here or by an earlier process, must not take the next entry with it. */
function logWriter(log: string): (entry: StoredEntry) => void {
  let mayBeTorn = true;
  return (entry) => {
    try {
      appendFileSync(log, `${mayBeTorn ? '\n' : ''}${JSON.stringify(entry)}\n`, { mode: 0o600 });
      mayBeTorn = false;
    } catch {
      // A full disk costs these lines, but not the process that printed them.
      mayBeTorn = true;
    }
  };
}
