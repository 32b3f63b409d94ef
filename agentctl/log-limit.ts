import { formatSize } from '../contract/size.ts';

const MAX_END_BYTES = 1_000_000;

/**
 * Passes on a process's log lines until they near `maxBytes`. From then on it keeps only the latest ones, and `flush`
 * passes those on. A reader follows the log by offset, so what has been written is never changed.
 */
export function limitLog(maxBytes: number, output: { line(line: string): void; notice(text: string): void }) {
  const endBytes = Math.min(MAX_END_BYTES, maxBytes / 4);
  const held: { line: string; bytes: number }[] = [];
  let [totalBytes, heldBytes, cutBytes] = [0, 0, 0];
  let hasReachedLimit = false;
  const pieceLength = Math.ceil(Math.min(maxBytes, 1e9) / 100);
  return {
    /** Splits text into pieces that are small beside the limit, since a line is kept or cut as a whole. */
    split: (text: string) =>
      text.length <= pieceLength
        ? [text]
        : (text.match(new RegExp(`[^]{1,${Math.max(pieceLength, 100)}}`, 'gu')) ?? []),

    add(line: string): void {
      const bytes = Buffer.byteLength(line) + 1;
      totalBytes += bytes;
      if (totalBytes <= maxBytes - endBytes) {
        output.line(line);
        return;
      }
      if (!hasReachedLimit)
        output.notice(
          `The output has reached its limit of ${formatSize(maxBytes)} (logs.maxSize). Its end follows when the process exits.`,
        );
      hasReachedLimit = true;
      held.push({ line, bytes });
      heldBytes += bytes;
      while (heldBytes > endBytes && held.length > 1) {
        const oldest = held.shift()?.bytes ?? 0;
        heldBytes -= oldest;
        cutBytes += oldest;
      }
    },

    flush(): void {
      if (cutBytes > 0) output.notice(`${formatSize(cutBytes)} of the log was cut here.`);
      for (const { line } of held.splice(0)) output.line(line);
      [heldBytes, cutBytes] = [0, 0];
    },
  };
}
