import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Script } from 'node:vm';
import { builtFile } from '../system/package.ts';
import type * as Start from './start.ts';

/** These load the worker's code, or none of Temporal's. */
export const UNBUNDLED = ['worker', 'doctor', 'replay', 'up', 'down'];

/**
 * The commands that only need the SDK, as one file with the code that V8 compiled of it at build time. As hundreds of
 * modules they take longer to load than a launch takes. Another version of Node ignores that code, and compiles its own.
 */
export function loadBundle(hasCode = true) {
  const filename = builtFile('#commands');
  const source = `(function (module, require, __filename, __dirname) {${readFileSync(filename, 'latin1')}\n})`;
  const script = new Script(source, { filename, cachedData: hasCode ? readFileSync(`${filename}.v8`) : undefined });
  const module = { exports: {} as typeof Start };
  (script.runInThisContext() as (...args: unknown[]) => void)(module, createRequire(filename), filename, '/');
  return { script, exports: module.exports };
}
