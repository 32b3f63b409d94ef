import { openSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Log } from '../log.ts';
import { startLogged, type LoggedProcess } from '../logged-process.ts';
import type { HeadlessTurn, ProcessSpec } from '../protocol.ts';
import { claude } from './formats/claude.ts';
import { codex } from './formats/codex.ts';
import { copilot } from './formats/copilot.ts';
import { cursor } from './formats/cursor.ts';
import { gemini } from './formats/gemini.ts';
import { opencode } from './formats/opencode.ts';
import { createEventLogger } from './event-logger.ts';

export const FORMATS = { claude, codex, copilot, cursor, gemini, opencode };

/**
 * Starts an agent that runs one turn and exits. Its stdin ends after the prompt, so it cannot wait for a person's
 * input.
 */
export function startHeadless(
  folder: string,
  spec: ProcessSpec,
  { format, input }: HeadlessTurn,
  log: Log,
): LoggedProcess {
  const stdin = input === undefined ? undefined : openTextAsFile(join(folder, 'prompt'), input);
  if (format === 'text') {
    return startLogged(folder, spec, { stdout: log.channel('stdout'), stderr: log.channel('stderr') }, stdin);
  }
  const { transcript, channels, withReport } = createEventLogger(log, spec.secrets, { event: FORMATS[format] });
  const logged = startLogged(folder, spec, channels, stdin);
  const { reportsOnInterrupt, session } = transcript;
  return { ...logged, exited: logged.exited.then(withReport), reportsOnInterrupt, session };
}

function openTextAsFile(path: string, text: string): number {
  writeFileSync(path, text, { mode: 0o600 });
  const descriptor = openSync(path, 'r');
  rmSync(path);
  return descriptor;
}
