import type { Channel, Log } from '../log.ts';
import type { ProcessEnd } from '../logged-process.ts';
import { splitLines } from './lines.ts';
import { createTranscript, type Transcript } from './formats/transcript.ts';

export interface EventHandlers {
  event(event: never, transcript: Transcript): void;
  overlong?(start: string): void;
}

interface EventLogger {
  transcript: Transcript;
  /** Writes the transcript's new text to the log. `isLast` also flushes it. */
  writeTranscript: (isLast?: boolean) => void;
  /** Receive the agent's output. */
  channels: { stdout: Channel; stderr: Channel };
  /** Adds the agent's report to its exit. The protocol calls the last lines of stderr `complaint`. */
  withReport: (ended: ProcessEnd) => ProcessEnd;
}

/**
 * Logs an agent's stream of events twice: unchanged, and as a readable transcript. A malformed line interrupts neither.
 *
 * agentctl reads the stream, and not the worker, so that logging continues while no worker is running.
 */
export function createEventLogger(log: Log, secrets: readonly string[], listener: EventHandlers): EventLogger {
  const transcript = createTranscript(secrets);
  const [raw, readable] = [log.channel('stdout', 'raw'), log.channel('stdout', 'readable')];
  const lines = splitLines({
    line(text) {
      try {
        // Check the first character before parsing: an exception for each line is too slow for a large amount of plain
        // text.
        if (text.trimStart().startsWith('{')) listener.event(JSON.parse(text) as never, transcript);
        else transcript.addPlainLine(text);
      } catch {
        transcript.addPlainLine(text);
      }
    },
    overlong(start) {
      transcript.addNotice('A very long event is only in the raw log.');
      listener.overlong?.(start);
    },
  });
  const writeTranscript = (isLast = false) => {
    readable.write(transcript.takeText(isLast));
    if (isLast) readable.flush();
  };
  const stdout: Channel = {
    write(text) {
      raw.write(text);
      lines.write(text);
      writeTranscript();
    },
    flush() {
      raw.flush();
      lines.flush();
      writeTranscript(true);
    },
  };
  return {
    transcript,
    writeTranscript,
    channels: { stdout, stderr: log.channel('stderr') },
    withReport: (ended: ProcessEnd): ProcessEnd =>
      ended.kind === 'exited'
        ? { ...ended, report: { ...transcript.report(), complaint: log.lastLines('stderr') } }
        : ended,
  };
}
