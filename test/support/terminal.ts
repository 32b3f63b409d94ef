import { spawn } from '@lydell/node-pty';
import type { Environment } from '../../system/home.ts';
import { NODE_FLAGS } from './node-flags.js';
import { CLI } from './sandbox.ts';
import { until } from './wait.ts';

/** The command line on a terminal of 30 rows and 91 columns. */
export function onTerminal(args: string[], env: Environment) {
  const terminal = spawn(process.execPath, [...NODE_FLAGS, CLI, ...args], { env, cols: 91, rows: 30 });
  let screen = '';
  terminal.onData((text) => (screen += text));
  return {
    type: (keys: string) => terminal.write(keys),
    resize: (columns: number, rows: number) => terminal.resize(columns, rows),
    shows: (text: string | RegExp) =>
      until(() => (typeof text === 'string' ? screen.includes(text) : text.test(screen))),
    exited: new Promise((resolve) => terminal.onExit(({ exitCode }) => resolve(exitCode))),
  };
}
