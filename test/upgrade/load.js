import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

/** Imports a specifier such as `slipway/worker` from a build, through the `exports` of that build's package.json. */
export function importFrom(build, specifier) {
  return import(pathToFileURL(createRequire(join(build, 'package.json')).resolve(specifier)).href);
}
