import type { Socket } from 'node:net';
import type { Size } from '../../contract/frames.ts';
import { createMasker } from '../../contract/mask.ts';
import { findPrograms } from '../../system/find-program.ts';
import { forwardInput, outputFrame, reply } from '../commands/caller.ts';
import { startInTerminal } from '../commands/terminal.ts';
import type { Log } from '../log.ts';
import type { LoggedProcess } from '../logged-process.ts';
import type { ProcessSpec } from '../protocol.ts';

const INITIAL_SIZE = { columns: 120, rows: 40 };
/**
 * How much output is replayed to a caller that attaches. The first output is kept as well as the latest, because a
 * program sets its terminal modes when it starts.
 */
const SCROLLBACK = { first: 4 * 1024, last: 512 * 1024 };
/** How much output the worker gets, to work out what was on the screen at the end. */
const MAX_SCREEN_CHARACTERS = 64 * 1024;
/** A caller with this much unread output is disconnected, so that it does not slow down the agent or other callers. */
const MAX_UNREAD_BYTES = 4 * 1024 * 1024;

/* eslint-disable no-control-regex -- terminal escape sequences contain control characters */
/**
 * The escape sequences with which a program queries its terminal. They are removed from the log and the scrollback: if
 * they were replayed, the terminal's responses would reach the program as typed input.
 */
const TERMINAL_QUERIES = /\x1b\[(?:\??\d*n|[>=]?0?c|>0?q|\?u|\??\d+\$p|1[468]t)|\x1b\](?:1\d|4;\d+);\?(?:\x07|\x1b\\)/g;
/* eslint-enable no-control-regex */
/**
 * The responses to the queries for the cursor position and the terminal type, sent while no caller is attached. Some
 * programs exit if these get no response.
 */
const QUERY_RESPONSES: Record<string, string> = { '\x1b[6n': '\x1b[1;1R', '\x1b[c': '\x1b[?1;2c' };

/** Starts the agent in its own terminal, which callers can attach to and detach from. */
export function startInteractive(folder: string, spec: ProcessSpec, log: Log): LoggedProcess {
  const { argv, cwd, env } = spec;
  if (findPrograms(argv[0] ?? '', env.PATH, cwd).length === 0) throw Object.assign(new Error(), { code: 'ENOENT' });
  const channel = log.channel('stdout');
  const callers = new Set<Socket>();
  const masker = createMasker(spec.secrets);
  const scrollback = createScrollback();
  let currentSize: Size = INITIAL_SIZE;

  const running = startInTerminal(
    folder,
    { argv, cwd, env: { ...env, TERM: 'xterm-256color' } },
    INITIAL_SIZE,
    (_, bytes) => {
      const text = bytes.toString();
      const withoutQueries = text.replace(TERMINAL_QUERIES, '');
      channel.write(withoutQueries);
      scrollback.add(masker.push(withoutQueries));
      for (const caller of callers) {
        reply(caller, outputFrame('stdout', bytes));
        if (caller.writableLength > MAX_UNREAD_BYTES) caller.destroy();
      }
      const responses =
        callers.size === 0 ? (text.match(TERMINAL_QUERIES) ?? []).map((query) => QUERY_RESPONSES[query] ?? '') : [];
      if (responses.length > 0) void running.write(Buffer.from(responses.slice(0, 10).join('')));
    },
  );
  const exited = running.exited.then((exit) => {
    channel.flush();
    const screen = { ...currentSize, output: scrollback.text().slice(-MAX_SCREEN_CHARACTERS) };
    return { kind: 'exited' as const, ...exit, screen };
  });

  return {
    pid: running.pid,
    drain: () => undefined,
    exited,
    outputClosed: exited,
    attach(socket, size) {
      reply(socket, { opened: true });
      reply(socket, outputFrame('stdout', Buffer.from(scrollback.text())));
      callers.add(socket.on('close', () => callers.delete(socket)));
      const resize = (next: Size) => {
        currentSize = next;
        running.resize(next);
      };
      resize(size);
      void running.exited.then((exit) => {
        reply(socket, { exit });
        socket.end();
      });
      // When one caller ends its input, the agent's input stays open.
      return forwardInput({ ...running, resize, endInput: () => undefined }, socket);
    },
  };
}

function createScrollback() {
  let [first, last] = ['', ''];
  return {
    add(text: string) {
      if (first.length < SCROLLBACK.first) first += text;
      else last += text;
      if (last.length > 2 * SCROLLBACK.last) last = Buffer.from(last.slice(-SCROLLBACK.last)).toString();
    },
    text: () => first + last,
  };
}
