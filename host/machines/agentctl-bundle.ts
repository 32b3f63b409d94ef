import { readdir, readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { shortHash } from '../../system/home.ts';
import { builtFile } from '../../system/package.ts';

/** agentctl as it is sent to an executor. */
export interface AgentctlBundle {
  hash: string;
  /** Gzipped JSON: a list of pairs of a path and that file's content in base64. */
  bytes: Buffer;
}

export async function packAgentctlBundle(): Promise<AgentctlBundle> {
  const files = [builtFile('#agentctl'), builtFile('#bridge')].map((path) => [basename(path), path] as const);
  for (const [name, folder] of Object.entries(agentctlPackages())) {
    for (const file of await readdir(folder)) {
      if (/\.(?:js|json|node)$|^LICENSE$/.test(file))
        files.push([join('node_modules', name, file), join(folder, file)]);
    }
  }
  const contents = await Promise.all(files.map(async ([name, path]) => [name, await readFile(path, 'base64')]));
  const text = JSON.stringify(contents);
  return { hash: shortHash(text), bytes: await promisify(gzip)(text) };
}

/** The folders of the packages that agentctl's bundle does not contain, by name. */
export function agentctlPackages(): Record<string, string> {
  // node-pty's native module is this host's, so it works only on an executor with the same OS and architecture.
  const pty = createRequire(import.meta.url).resolve('@lydell/node-pty');
  const native = `@lydell/node-pty-${process.platform}-${process.arch}`;
  return {
    '@lydell/node-pty': dirname(pty),
    [native]: dirname(createRequire(pty).resolve(`${native}/pty.node`)),
  };
}
