import { readFile } from 'node:fs/promises';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from '../../contract/failure.ts';
import type { Environment } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';

const COMMAND_TIMEOUT_MS = 30_000;

export const RESTART_HINT =
  "A launch has the worker's environment: `slipway up --restart` gives the embedded worker yours.";

/** Reads a token from a variable or a file. Errors say what is wrong, and never include the value. */
export async function readToken({ tokenEnv, tokenFile }: { tokenEnv?: string; tokenFile?: string }, env: Environment) {
  if (tokenEnv !== undefined && env[tokenEnv] === undefined) throw new Error(`is not set. ${RESTART_HINT}`);
  return parseToken(tokenFile === undefined ? (env[tokenEnv ?? ''] ?? '') : await readTextFile(tokenFile));
}

export async function runTokenCommand(command: string | string[], machine: Machine, env: Environment): Promise<string> {
  const [program = '', ...args] = typeof command === 'string' ? ['/bin/sh', '-c', command] : command;
  const signal = AbortSignal.timeout(COMMAND_TIMEOUT_MS);
  const { status, stdout } = await machine.run({ argv: [program, ...args], cwd: '/', env, signal }).catch(() => {
    throw new Error(`did not end within ${COMMAND_TIMEOUT_MS / 1000} s.`);
  });
  if (status === 0) return parseToken(stdout);
  const problem = status === 'missing' || status === 'unstartable' ? 'could not be started' : `failed (${status})`;
  throw new Error(`${problem}. What it printed may hold a secret: run it as the worker's user to see it.`);
}

/** Reads a file as UTF-8, or as UTF-16 if it starts with that byte order mark. */
export async function readTextFile(path: string): Promise<string> {
  try {
    return legacyHookDecode(await readFile(path), 'utf-8');
  } catch (error) {
    throw new Error(`cannot be read: ${messageOf(error)}.`, { cause: error });
  }
}

function parseToken(text: string): string {
  const token = text.trim();
  if (token === '') throw new Error('holds no token.');
  if (!/^[ -~]{1,16384}$/.test(token)) throw new Error('must hold the token alone, on one line.');
  return token;
}
