import type { Exit } from '../../agentctl/protocol.ts';
import { mask } from '../../contract/mask.ts';
import { lastLines } from '../../contract/text.ts';

/** The size comes from the launch's machine. */
const MAX_SIZE = 1000;

/**
 * Replaces the output of an agent that had a terminal with the text that the terminal showed at the end. Removing the
 * escape sequences would not be enough, because a program moves the cursor in place of printing spaces and newlines.
 */
export async function withScreenAsText(exit: Exit, secrets: string[]): Promise<Exit> {
  if (exit.kind !== 'exited' || !exit.screen || (exit.exitCode === 0 && !exit.timedOut && !exit.endedFor)) return exit;
  const { Terminal } = (await import('@xterm/headless')).default;
  const { columns, rows, output } = exit.screen;
  const size = { cols: Math.min(columns, MAX_SIZE), rows: Math.min(rows, MAX_SIZE) };
  const terminal = new Terminal({ ...size, allowProposedApi: true, logLevel: 'off' });
  const readScreen = () => {
    const { active } = terminal.buffer;
    const lines = Array.from({ length: active.length }, (_, row) => active.getLine(row));
    return lines
      .map((line) => (line?.isWrapped ? '' : '\n') + (line?.translateToString(true) ?? ''))
      .join('')
      .trim();
  };
  // A full-screen program's screen is gone once it switches back, and it may print nothing afterwards.
  let fullScreen = '';
  terminal.parser.registerCsiHandler({ prefix: '?', final: 'l' }, (modes) => {
    if (modes.includes(1049) && terminal.buffer.active.type === 'alternate') fullScreen = readScreen();
    return false;
  });
  await new Promise<void>((resolve) => {
    terminal.write(output, resolve);
  });
  const text = readScreen() || fullScreen;
  terminal.dispose();
  return { ...exit, output: lastLines(mask(text, secrets)) };
}
