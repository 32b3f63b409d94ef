import { appendFileSync } from 'node:fs';
import type { ProcessName, StoredEntry } from '../contract/log.ts';
import { createMasker } from '../contract/mask.ts';
import { lastLines, MAX_OUTPUT_CHARACTERS } from '../contract/text.ts';
import { limitLog } from './log-limit.ts';
import type { ProcessSpec } from './protocol.ts';

export type Log = ReturnType<typeof openLog>;

/** Opens the launch's log for appending the output of one process. */
export function openLog({ name, log, secrets, begins, maxLogBytes = Infinity }: ProcessSpec) {
  const append = logWriter(log);
  let source = name;
  const limited = limitLog(maxLogBytes, {
    line: append,
    notice(text) {
      append(JSON.stringify({ source, stream: 'stderr', text: `\nslipway: ${text}\n` } satisfies StoredEntry));
    },
  });
  let tails = { all: '', stderr: '' };
  let lastOutputAt = performance.now();
  if (begins)
    append(JSON.stringify({ source, stream: 'stderr', text: '', at: Date.now(), begins } satisfies StoredEntry));

  function record(entry: Omit<StoredEntry, 'source'>): void {
    if (entry.text === '') return;
    const extendTail = (tail: string) =>
      (tail + entry.text.slice(-MAX_OUTPUT_CHARACTERS)).slice(-MAX_OUTPUT_CHARACTERS);
    if (entry.view !== 'raw') tails.all = extendTail(tails.all);
    if (entry.stream === 'stderr') tails.stderr = extendTail(tails.stderr);
    for (const text of limited.split(entry.text))
      limited.add(JSON.stringify({ source, ...entry, text, at: Date.now() }));
  }

  return {
    /**
     * Returns a writer that masks secrets and logs the text. If the text ends in what could be the start of a secret,
     * that part is held back until the next `write` or `flush`.
     */
    channel(stream: StoredEntry['stream'], view?: StoredEntry['view']) {
      const masker = createMasker(secrets);
      return {
        write(text: string) {
          if (text !== '') lastOutputAt = performance.now();
          record({ stream, view, text: masker.push(text) });
        },
        flush() {
          record({ stream, view, text: masker.flush() });
        },
      };
    },
    /** Writes the end of output that is over the limit. */
    writeEnd: () => {
      limited.flush();
    },

    /** On the clock of `performance.now()`. */
    lastOutputAt: () => lastOutputAt,
    lastLines: (of: keyof typeof tails) => lastLines(tails[of]),
    /** Logs all further output under another process name. */
    setSource(next: ProcessName) {
      source = next;
      tails = { all: '', stderr: '' };
    },
  };
}

export type Channel = ReturnType<Log['channel']>;

/**
 * Returns a function that appends an entry to the log. If the last line may be incomplete, from this process or an
 * earlier one, it writes a newline first, so that the new entry stays readable.
 */
function logWriter(log: string): (line: string) => void {
  let mayBeMidLine = true;
  return (line) => {
    try {
      appendFileSync(log, `${mayBeMidLine ? '\n' : ''}${line}\n`, { mode: 0o600 });
      mayBeMidLine = false;
    } catch {
      // On a full disk, drop this entry and keep the process running.
      mayBeMidLine = true;
    }
  };
}
