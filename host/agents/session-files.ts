// An agent keeps its conversation in files of its own, on the launch's machine. The host keeps a copy of them.
import { readdir, readFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { Readable } from 'node:stream';
import type { AgentDefinition } from '../../contract/agent-definition.ts';
import { mask } from '../../contract/mask.ts';
import { formatSize } from '../../contract/size.ts';
import { ifPresent, writeDurably } from '../../system/files.ts';
import type { Environment } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { toBytes } from '../git/paths.ts';

export type SessionFiles = NonNullable<AgentDefinition['sessionFiles']>;

/** One session's files, on the launch's machine and on the worker's host. */
export interface SessionLocation {
  machine: Machine;
  /** The agent's folder on that machine. */
  folder: string;
  /** The folder of the host's copy. */
  copy: string;
}

const MAX_FILES = 500;
const MAX_BYTES = 100_000_000;

/** The agent's folder, for a process with this environment. */
export function sessionFolderOf({ folder, variable }: SessionFiles, env: Environment): string {
  return (variable === undefined ? undefined : env[variable]) || join(env.HOME ?? '/', folder);
}

/** Copies a session's files to the host, with `secrets` masked. Returns false if the machine has none. */
export async function saveSessionFiles(
  { machine, folder, copy }: SessionLocation,
  { patterns, session }: { patterns: string[]; session: string },
  secrets: string[],
): Promise<boolean> {
  const paths: string[] = [];
  for (const pattern of patterns) await collectFiles(machine, folder, '', toMatchers(pattern, session), paths);
  const sizes = await machine.sizesOf(folder, paths.map(toBytes));
  if (sizes.reduce((sum, size) => sum + size, 0) > MAX_BYTES)
    throw new Error(`Its files have more than ${formatSize(MAX_BYTES)}.`);

  // The files are JSON, in which a secret may be escaped.
  const forms = secrets.flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)]).map(toBytes);
  for (const [index, path] of paths.entries()) {
    const { bytes } = await machine.download(join(folder, path), { maxBytes: sizes[index] });
    const text = (await buffer(bytes)).toString('latin1');
    // The agent may be in the middle of writing a line.
    const whole = path.endsWith('.jsonl') ? text.slice(0, text.lastIndexOf('\n') + 1) : text;
    const content = Buffer.from(mask(whole, forms), 'latin1');
    if (!(await ifPresent(readFile(join(copy, path))))?.equals(content)) await writeDurably(join(copy, path), content);
  }
  return paths.length > 0;
}

/** Puts the host's copy on the machine, except for the files that are there and are no shorter. False if there is no copy. */
export async function restoreSessionFiles({ machine, folder, copy }: SessionLocation): Promise<boolean> {
  const entries = (await ifPresent(readdir(copy, { recursive: true, withFileTypes: true }))) ?? [];
  const paths = entries.flatMap((entry) =>
    entry.isFile() ? [relative(copy, join(entry.parentPath, entry.name))] : [],
  );
  const sizes = await machine.sizesOf(folder, paths.map(toBytes));
  for (const [index, path] of paths.entries()) {
    const content = await readFile(join(copy, path));
    if ((sizes[index] ?? 0) < content.length)
      await machine.upload(join(folder, path), { size: content.length, bytes: Readable.from([content]) });
  }
  return paths.length > 0;
}

/** One regular expression for each name in the pattern's path. */
function toMatchers(pattern: string, session: string): RegExp[] {
  const filled = pattern.replaceAll('{{session}}', session).replaceAll('{{shortSession}}', session.slice(0, 8));
  return filled.split('/').map((name) => new RegExp(`^${name.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*')}$`));
}

/** Adds the regular files below `path` that match to `found`. It follows no link that the session's own name leads to. */
async function collectFiles(machine: Machine, root: string, path: string, matchers: RegExp[], found: string[]) {
  const [matcher, ...rest] = matchers;
  if (!matcher) {
    const kind = await machine.kindOf(join(root, path));
    if (kind === 'file' && found.push(path) > MAX_FILES) throw new Error(`It has more than ${MAX_FILES} files.`);
    if (kind !== 'folder') return;
  }
  for (const name of (await machine.list(join(root, path))) ?? []) {
    // A remote machine's answer becomes a path on the host.
    const isPlainName = /^(?!\.\.?$)[^/\0]+$/.test(name);
    if (isPlainName && (matcher?.test(name) ?? true)) await collectFiles(machine, root, join(path, name), rest, found);
  }
}
