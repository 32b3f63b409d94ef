import type { Channel, Log } from '../log.ts';
import type { Ended } from '../logged-process.ts';
import { splitLines } from './lines.ts';
import { createStory, type Story } from './formats/transcript.ts';

export interface Listener {
  event(event: never, story: Story): void;
  overlong?(start: string, story: Story): void;
}

/** Logs an agent's stream twice: as it came, and as a story. No line, however wrong, costs either. */
export function narrate(log: Log, secrets: readonly string[], listener: Listener) {
  const story = createStory(secrets);
  const [raw, readable] = [log.channel('stdout', 'raw'), log.channel('stdout', 'readable')];
  const lines = splitLines({
    line(text) {
      try {
        // Parsing throws too slowly for a flood of plain text.
        if (text.trimStart().startsWith('{')) listener.event(JSON.parse(text) as never, story);
        else story.pass(text);
      } catch {
        story.pass(text);
      }
    },
    overlong(start) {
      story.note('A very long event is only in the raw log.');
      listener.overlong?.(start, story);
    },
  });
  const show = (isLast = false) => {
    readable.write(story.take(isLast));
    if (isLast) readable.flush();
  };
  const stdout: Channel = {
    write(text) {
      raw.write(text);
      lines.write(text);
      show();
    },
    flush() {
      raw.flush();
      lines.flush();
      show(true);
    },
  };
  return {
    story,
    show,
    channels: { stdout, stderr: log.channel('stderr') },
    withReport: (ended: Ended): Ended =>
      ended.kind === 'exited' ? { ...ended, report: { ...story.report(), complaint: log.lastLines('stderr') } } : ended,
  };
}
