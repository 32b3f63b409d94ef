import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import type { LogEntry, ProcessName } from '../contract/log.ts';
import { createMasker } from '../contract/mask.ts';
import { lastLines, OUTPUT_CHARACTERS } from '../contract/text.ts';
import { makeFifos, openPipe } from './fifo.ts';
import type { ProcessSpec } from './protocol.ts';

const STREAMS = ['stdout', 'stderr'] as const;

export interface Output {
  /** The child's standard output and error, to be closed here once it has them. */
  descriptors: number[];
  /** Logs all that has been printed so far, and returns its last lines. */
  drain(): string;
  /** What is printed from now on is this source's. */
  passTo(source: ProcessName): void;
  /** Settles when no process holds the output open any more. */
  closed: Promise<unknown>;
}

/** Masks and logs what a process prints. */
export function captureOutput(folder: string, { name, log, secrets }: ProcessSpec): Output {
  const append = logWriter(log);
  let source = name;
  let tail = '';
  const record = (stream: LogEntry['stream'], text: string) => {
    if (text === '') return;
    tail = (tail + text).slice(-OUTPUT_CHARACTERS);
    append({ source, stream, text });
  };

  const pathOf = (stream: string) => join(folder, `${name}.${stream}`);
  makeFifos(STREAMS.map(pathOf));
  const pipes = STREAMS.map((stream) =>
    openTextPipe(pathOf(stream), secrets, (text) => {
      record(stream, text);
    }),
  );

  const drain = () => {
    for (const pipe of pipes) pipe.drain();
    return lastLines(tail);
  };
  return {
    descriptors: pipes.map(({ writer }) => writer),
    drain,
    passTo(next) {
      source = next;
      tail = '';
    },
    closed: Promise.all(pipes.map(({ closed }) => closed)),
  };
}

function openTextPipe(path: string, secrets: readonly string[], emit: (text: string) => void) {
  const decoder = new StringDecoder();
  const masker = createMasker(secrets);
  const pipe = openPipe(path, (bytes) => {
    emit(masker.push(decoder.write(bytes)));
  });
  const drain = () => {
    pipe.drain();
    emit(masker.flush());
  };
  return { writer: pipe.writer, drain, closed: pipe.closed.then(drain) };
}

/** Appends to a log. A write that was cut short, here or by an earlier process, must not take the next entry with it. */
function logWriter(log: string): (entry: LogEntry) => void {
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
