import { readFile } from 'node:fs/promises';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from '../../contract/failure.ts';
import type { Environment } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';

const COMMAND_MS = 30_000;

export const RESTART_HINT =
  "A launch has the worker's environment: `slipway up --restart` gives the embedded worker yours.";

/** The token in a variable or a file. What is thrown says what is wrong with it, and never holds its value. */
export async function readToken({ tokenEnv, tokenFile }: { tokenEnv?: string; tokenFile?: string }, env: Environment) {
  if (tokenEnv !== undefined && env[tokenEnv] === undefined) throw new Error(`is not set. ${RESTART_HINT}`);
  return oneToken(tokenFile === undefined ? (env[tokenEnv ?? ''] ?? '') : await readTextFile(tokenFile));
}

export async function runTokenCommand(command: string | string[], machine: Machine, env: Environment): Promise<string> {
  const [program = '', ...args] = typeof command === 'string' ? ['/bin/sh', '-c', command] : command;
  const signal = AbortSignal.timeout(COMMAND_MS);
  const { status, stdout } = await machine.run({ argv: [program, ...args], cwd: '/', env, signal }).catch(() => {
    throw new Error(`did not end within ${COMMAND_MS / 1000} s.`);
  });
  if (status === 0) return oneToken(stdout);
  const how = status === 'missing' ? 'could not be started' : `failed (${status})`;
  throw new Error(`${how}. What it printed may hold a secret: run it as the worker's user to see it.`);
}

export async function readTextFile(path: string): Promise<string> {
  try {
    return legacyHookDecode(await readFile(path), 'utf-8');
  } catch (error) {
    throw new Error(`cannot be read: ${messageOf(error)}.`, { cause: error });
  }
}

function oneToken(text: string): string {
  const token = text.trim();
  if (token === '') throw new Error('holds no token.');
  if (!/^[ -~]{1,16384}$/.test(token)) throw new Error('must hold the token alone, on one line.');
  return token;
}
