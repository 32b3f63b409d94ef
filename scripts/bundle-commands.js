// The command line's bundle: the commands that only need the SDK, as one file that is quick to load.
import { writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { build } from 'esbuild';

const PROTOCOL = /@temporalio\/proto\/protos\/json-module\.js$/;
/** It names every type of the protocol, and looks none up. */
const VISITOR = /payload-visitor\.generated\.js$/;

export async function bundleCommands() {
  const { UNBUNDLED, loadBundle } = await import('../dist/cli/bundle.js');
  const options = {
    stdin: {
      contents: "export * from './start.ts'; export const sdk = () => import('../client/index.ts');",
      resolveDir: 'cli',
    },
    outfile: 'dist/bundles/commands.cjs',
    external: UNBUNDLED.map((name) => `./commands/${name}.ts`),
    define: { 'import.meta.url': '__filename' },
    ...{ bundle: true, minifyWhitespace: true, legalComments: 'eof', platform: 'node', target: 'node20' },
  };
  const others = await build({
    ...{ ...options, write: false, logLevel: 'silent' },
    plugins: [PROTOCOL, VISITOR].map((file) => replacing(file, () => '')),
  });
  const words = new Set(others.outputFiles[0].text.match(/\w+/g));
  await build({ ...options, logLevel: 'warning', plugins: [replacing(PROTOCOL, (path) => protocolFor(path, words))] });

  // V8 compiles a function when it is first called, so its code is saved after a request has been read.
  const { script, exports } = loadBundle(false);
  (await exports.sdk()).parseRequest({ repo: '/', agent: { command: ['true'] } });
  await writeFile(`${options.outfile}.v8`, script.createCachedData());
}

function replacing(filter, contentsOf) {
  return { name: 'replace', setup: (it) => it.onLoad({ filter }, ({ path }) => ({ contents: contentsOf(path) })) };
}

/** Temporal's client builds all of its protocol as it loads. This leaves the half that the other code names, or leads to. */
function protocolFor(path, words) {
  const root = createRequire(path)(path).resolveAll();
  const within = (parent) => [
    parent,
    ...[...(parent.nestedArray ?? []), ...(parent.methodsArray ?? [])].flatMap(within),
  ];
  const kept = new Set();
  function keep(item) {
    if (!item || kept.has(item)) return;
    kept.add(item);
    const fieldTypes = (item.fieldsArray ?? []).map(({ resolvedType }) => resolvedType);
    [item.parent, item.resolvedRequestType, item.resolvedResponseType, ...fieldTypes].forEach(keep);
  }
  const nameInCode = ({ name, requestType }) => (requestType ? name[0].toLowerCase() + name.slice(1) : name);
  for (const item of within(root)) if (words.has(nameInCode(item))) keep(item);

  const only = (json, items) => Object.fromEntries(items.filter((it) => kept.has(it)).map((it) => [it.name, json(it)]));
  const toJson = (item) => ({
    ...item.toJSON(),
    ...(item.nested && { nested: only(toJson, item.nestedArray) }),
    ...(item.methods && { methods: only(toJson, item.methodsArray) }),
  });
  const json = JSON.stringify(JSON.stringify(toJson(root).nested));
  return `module.exports = new (require('protobufjs/light').Root)().addJSON(JSON.parse(${json}));`;
}
