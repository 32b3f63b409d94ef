// Node and the agents are often installed in the worker's home. A sandbox sees those installations, and no more of it.
import { existsSync, realpathSync, statSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { findPrograms } from '../../system/find-program.ts';

export interface Programs {
  /** The real paths to make visible. */
  installations: string[];
  /** By name, the real path of each program that must be on the sandbox's PATH. */
  onPath: Record<string, string>;
  /** The absolute paths that commands use, each with the real path that it leads to. */
  aliases: Record<string, string>;
}

/** `commands` are those of the agents in the worker's catalogue. `path` is the worker's PATH. */
export function findInstallations(commands: string[][], bubblewrap: string, path: string | undefined): Programs {
  const node = realpathSync(process.execPath);
  const found: Programs = { installations: [], onPath: { node }, aliases: {} };
  const nodeTools = ['npm', 'npx', 'corepack'].map((name) => [name]);
  for (const [program = '', script = ''] of [...nodeTools, ...commands]) {
    const isInWorkspace = program.includes('/') && !isAbsolute(program);
    const [file] = isInWorkspace ? [] : findPrograms(program, path);
    if (file === undefined) continue;
    if (isAbsolute(program)) found.aliases[program] = realpathSync(file);
    else found.onPath[program] ??= realpathSync(file);
    // As in `[node, /opt/agent/main.js]`.
    if (isAbsolute(script) && statSync(script, { throwIfNoEntry: false })?.isFile())
      found.aliases[script] = realpathSync(script);
  }
  const prefix = dirname(dirname(node));
  found.installations = [
    ...[...Object.values(found.onPath), ...Object.values(found.aliases), bubblewrap].flatMap(installationOf),
    // node-gyp needs the headers.
    ...[join(prefix, 'include', 'node')].filter((folder) => existsSync(folder)),
  ];
  return found;
}

function installationOf(file: string): string[] {
  // A package's dependencies are inside it, or beside it.
  const packages = /^.*\/node_modules(?=\/)/.exec(file)?.[0];
  if (packages !== undefined) return [packages];
  // conda's programs are linked against the libraries of their environment.
  const prefix = dirname(dirname(file));
  return existsSync(join(prefix, 'conda-meta')) ? [file, join(prefix, 'lib')] : [file];
}
