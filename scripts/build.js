// Compiles the source into dist/, with the bundles and the JSON Schemas that the package ships.
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { build } from 'esbuild';
import { execa } from 'execa';
import * as z from 'zod';

process.chdir(`${import.meta.dirname}/..`);
await rm('dist', { recursive: true, force: true });
// Skip type checking, which keeps an install from git quick. `npm run typecheck` checks the types.
await execa({ preferLocal: true, stdio: 'inherit' })`tsc --noCheck`;
await Promise.all(['dist/bundles', 'dist/schemas'].map((folder) => mkdir(folder)));

await build({
  entryPoints: {
    agentctl: 'agentctl/cli/main.ts',
    bridge: 'agentctl/bridge/main.ts',
    proxy: 'proxy/serve/main.ts',
    forwarder: 'proxy/forwarder/main.ts',
  },
  // `import()` of a built-in module would start Node's loader for ES modules.
  supported: { 'dynamic-import': false },
  outdir: 'dist/bundles',
  outExtension: { '.js': '.cjs' },
  // `import.meta` is only used to find this package's files. The bridge never does that: it is given agentctl's path.
  logOverride: { 'empty-import-meta': 'silent' },
  bundle: true,
  // Git starts agentctl for each credential request, and reading the bundle takes most of that time.
  minify: true,
  platform: 'node',
  target: 'node20',
  logLevel: 'warning',
});

// The commands that only need the SDK as one file, and the worker as another: see cli/main.ts.
const { UNBUNDLED_COMMANDS } = await import('../dist/cli/unbundled-commands.js');
const commandLine = {
  entryPoints: ['cli/start.ts'],
  // CommonJS has no `import.meta`. `createRequire`, its only user here, accepts a path too.
  define: { 'import.meta.url': '__filename' },
  bundle: true,
  platform: 'node',
  target: 'node20',
  logLevel: 'warning',
};
const external = [...UNBUNDLED_COMMANDS, 'worker'].map((name) => `./commands/${name}.ts`);
await build({ ...commandLine, outfile: 'dist/bundles/commands.cjs', external, minifyWhitespace: true });
// Temporal's worker has native code and threads, so its packages stay outside. So do those that are loaded on demand.
const packages = ['@temporalio/*', '@aws-sdk/*', '@lydell/node-pty', '@xterm/headless', 'ajv', 'undici'];
await build({ ...commandLine, outfile: 'dist/bundles/worker.cjs', external: packages });

// Bundle the workflows now, because doing it when a worker starts takes seconds. worker/converter.ts picks a bundle.
await bundleWorkflows('workflows.js');
await bundleWorkflows('encrypting-workflows.js', resolve('dist/workflows/encrypting-failure-converter.js'));

const { configSchema } = await import('../dist/contract/config.js');
const { reviewSchema } = await import('../dist/contract/publish.js');
const { repoConfigSchema } = await import('../dist/contract/repo-config.js');
const { launchInputSchema } = await import('../dist/contract/request.js');
const { resultSchema } = await import('../dist/contract/result.js');
const schemas = {
  config: configSchema,
  request: launchInputSchema.meta({ anyOf: [{ required: ['repo'] }, { required: ['from'] }] }),
  result: resultSchema,
  'repo-config': repoConfigSchema,
  review: reviewSchema,
};
for (const [name, schema] of Object.entries(schemas)) {
  const override = name.endsWith('config') ? allowUnquotedText : undefined;
  const json = { title: `Slipway ${name}`, ...z.toJSONSchema(schema, { io: 'input', override }) };
  await writeFile(`dist/schemas/${name}.json`, `${JSON.stringify(json, undefined, 2)}\n`);
}

await execa`chmod +x dist/cli/main.js`;

/** In a YAML file, a field of text needs no quotes around a number or `true`. An editor must not flag those. */
function allowUnquotedText({ zodSchema, jsonSchema }) {
  if (!(zodSchema instanceof z.ZodString)) return;
  const accepts = (text) => zodSchema.safeParse(text).success;
  const others = [...(accepts('0') || accepts('1') ? ['number'] : []), ...(accepts('true') ? ['boolean'] : [])];
  if (others.length > 0) jsonSchema.type = ['string', ...others];
  // A duration or a size needs a unit, unless it is 0.
  if (accepts('0') && !accepts('1')) Object.assign(jsonSchema, { minimum: 0, maximum: 0 });
}

async function bundleWorkflows(fileName, failureConverterPath) {
  const { code } = await bundleWorkflowCode({
    workflowsPath: resolve('dist/workflows/index.js'),
    failureConverterPath,
    logger: new DefaultLogger('WARN'),
    // The worker requires an inline source map and keeps it in memory, so leave the source text and the columns out.
    webpackConfigHook: (config) => ({ ...config, devtool: 'inline-nosources-cheap-source-map' }),
  });
  await writeFile(`dist/bundles/${fileName}`, code);
}
