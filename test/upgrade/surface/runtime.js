// node runtime.js BUILD SPECIFIER…: loads a build, and prints as JSON the parts of its surface that exist at run time.
// It is a process of its own, so that Node loads the build with the build's own dependencies, and Jest does not.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { importFrom } from '../load.js';

const [build, ...specifiers] = process.argv.slice(2);

const exports = [];
for (const specifier of specifiers) exports.push(...membersOf(specifier, await importFrom(build, specifier)));

const sdk = await importFrom(build, 'slipway');
const client = await sdk.connect();
const methods = [
  ...membersOf('connect()', client),
  ...membersOf('get()', client.get('any')),
  ...membersOf('LaunchFailure', new sdk.LaunchFailure(sdk.FAILURE_CODES[0], 'Any.')),
];
await client.close();

// No public export gives the defaults or the workflows, so these three are read from the build's own modules.
const importModule = (path) => import(pathToFileURL(join(build, 'dist', path)).href);
const { withDefaults } = await importModule('contract/request.js');
const { parseConfig } = await importModule('contract/config.js');
const workflows = await importModule('workflows/index.js');

const request = { repo: 'https://example.com/a/b', agent: { command: ['true'] } };
// These two sections have defaults only when they are present.
const config = { credentials: [{ host: 'example.com', tokenEnv: 'TOKEN' }], monitor: { port: 1 } };
const defaults = [
  ...valuesOf('request', withDefaults(sdk.parseRequest(request))),
  ...valuesOf('config', parseConfig(config, 'config')),
];

console.log(
  JSON.stringify({ exports, methods, defaults, failureCodes: sdk.FAILURE_CODES, workflows: Object.keys(workflows) }),
);

/** An object's properties and methods, including inherited ones. */
function membersOf(name, object) {
  const keys = [];
  for (let level = object; level && level !== Object.prototype; level = Object.getPrototypeOf(level))
    keys.push(...Object.getOwnPropertyNames(level));
  return keys.map((key) => `${name}.${key}${typeof object[key] === 'function' ? '()' : ''}`);
}

function valuesOf(path, value) {
  if (value === undefined) return [];
  const entries = typeof value === 'object' ? Object.entries(value) : [];
  if (entries.length === 0) return [`${path} = ${JSON.stringify(value)}`];
  return entries.flatMap(([key, inner]) => valuesOf(`${path}.${key}`, inner));
}
