import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** An agent that is a shell script. */
export const sh = (script: string) => ({ command: ['sh', '-ec', script] });

export function which(name: string): string {
  return execFileSync('sh', ['-c', `command -v ${name}`], { encoding: 'utf8' }).trim();
}

/** A folder for PATH that has these real programs, and no other. */
export function onlyPrograms(folder: string, names: string[]): string {
  mkdirSync(folder);
  for (const name of names) symlinkSync(which(name), join(folder, name));
  return folder;
}

export function writeProgram(folder: string, name: string, script: string): string {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return join(folder, name);
}

/** For a host's `agents`: `parrot` prints its options and its prompt, and then runs `$SCRIPT`. */
export const PARROT = {
  parrot: { command: ['sh', '-ec', 'echo "$@"; cat; eval "${SCRIPT-}"', 'parrot'], readFolder: ['--read={{folder}}'] },
};

/** For a host's `agents`: `talker` runs `$SCRIPT`, and then ends its turn with the message `$MESSAGE`, as Claude Code would. */
export const TALKER = {
  talker: {
    format: 'claude' as const,
    command: [
      'sh',
      '-ec',
      `eval "\${SCRIPT-}"; node -p 'JSON.stringify({ type: "result", subtype: "success", result: process.env.MESSAGE })'`,
    ],
  },
};

export const talker = (MESSAGE: string, SCRIPT = '') => ({
  agent: { name: 'talker', prompt: 'Go' },
  env: { MESSAGE, SCRIPT },
});

/** An agent that writes this review to review.json. */
export const reviewer = (review: object) => ({
  env: { REVIEW: JSON.stringify(review) },
  agent: sh('printf %s "$REVIEW" >review.json'),
});

/** An ACP agent that asks to make a call of each of these kinds. It is passed as text, so it runs on any machine. */
export const acpAgent = (...kinds: string[]) => ({
  acp: true,
  command: [
    'node',
    '--input-type=module',
    '-e',
    readFileSync(new URL('acp-agent.js', import.meta.url), 'utf8'),
    'acp-agent',
    ...kinds,
  ],
});
