import type { Socket } from 'node:net';
import { createMasker } from '../../contract/mask.ts';
import { findPrograms } from '../../system/find-program.ts';
import { inputTo, outputFrame, reply } from '../commands/caller.ts';
import { startInTerminal } from '../commands/terminal.ts';
import type { Log } from '../log.ts';
import type { Logged } from '../logged-process.ts';
import type { ProcessSpec } from '../protocol.ts';

const FIRST_SIZE = { columns: 120, rows: 40 };
/** A program sets its terminal's modes as it starts, so the start is kept beside the latest output. */
const KEPT = { first: 4 * 1024, last: 512 * 1024 };
/** A caller that is this far behind is dropped, so that it holds back neither the agent nor other callers. */
const MOST_UNREAD_BYTES = 4 * 1024 * 1024;

/* eslint-disable no-control-regex -- these are a terminal's own sequences */
/** What a program asks its terminal. Shown again, the answers would reach it as typing. */
const QUESTIONS = /\x1b\[(?:\??\d*n|[>=]?0?c|>0?q|\?u|\??\d+\$p|1[468]t)|\x1b\](?:1\d|4;\d+);\?(?:\x07|\x1b\\)/g;
/* eslint-enable no-control-regex */
/** Some programs give up where nobody answers these: where the cursor is, and what the terminal is. */
const ANSWERS: Record<string, string> = { '\x1b[6n': '\x1b[1;1R', '\x1b[c': '\x1b[?1;2c' };

/** Starts the agent on a terminal of its own, which callers join and leave. */
export function startOnScreen(folder: string, spec: ProcessSpec, log: Log): Logged {
  const { argv, cwd, env } = spec;
  if (findPrograms(argv[0] ?? '', env.PATH, cwd).length === 0) throw Object.assign(new Error(), { code: 'ENOENT' });
  const channel = log.channel('stdout');
  const callers = new Set<Socket>();
  const masker = createMasker(spec.secrets);
  const past = createScrollback();

  const running = startInTerminal(
    folder,
    { argv, cwd, env: { ...env, TERM: 'xterm-256color' } },
    FIRST_SIZE,
    (_, bytes) => {
      const text = bytes.toString();
      const told = text.replace(QUESTIONS, '');
      channel.write(told);
      past.add(masker.push(told));
      for (const caller of callers) {
        reply(caller, outputFrame('stdout', bytes));
        if (caller.writableLength > MOST_UNREAD_BYTES) caller.destroy();
      }
      const answers = callers.size === 0 ? (text.match(QUESTIONS) ?? []).map((asked) => ANSWERS[asked] ?? '') : [];
      if (answers.length > 0) void running.write(Buffer.from(answers.slice(0, 10).join('')));
    },
  );
  const exited = running.exited.then((exit) => {
    channel.flush();
    return { kind: 'exited' as const, ...exit };
  });

  return {
    pid: running.pid,
    drain: () => undefined,
    exited,
    silent: exited,
    attach(socket, size) {
      reply(socket, { opened: true });
      reply(socket, outputFrame('stdout', Buffer.from(past.text())));
      callers.add(socket.on('close', () => callers.delete(socket)));
      running.resize(size);
      void running.exited.then((exit) => {
        reply(socket, { exit });
        socket.end();
      });
      // The end of one caller's input is not the end of the agent's.
      return inputTo({ ...running, endInput: () => undefined }, socket);
    },
  };
}

function createScrollback() {
  let [first, last] = ['', ''];
  return {
    add(text: string) {
      if (first.length < KEPT.first) first += text;
      else last += text;
      if (last.length > 2 * KEPT.last) last = Buffer.from(last.slice(-KEPT.last)).toString();
    },
    text: () => first + last,
  };
}
