// Compiles the source into dist/, with the bundles and the JSON Schemas that the package ships.
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { build } from 'esbuild';
import { execa } from 'execa';
import { z } from 'zod';
import { bundleCommands } from './bundle-commands.js';

process.chdir(`${import.meta.dirname}/..`);
await rm('dist', { recursive: true, force: true });
// Types are `npm run typecheck`'s job, which keeps an install from git quick.
await execa({ preferLocal: true, stdio: 'inherit' })`tsc --noCheck`;
await Promise.all(['dist/bundles', 'dist/schemas'].map((folder) => mkdir(folder)));

await build({
  entryPoints: { agentctl: 'agentctl/cli/main.ts', bridge: 'agentctl/bridge/main.ts' },
  outdir: 'dist/bundles',
  outExtension: { '.js': '.cjs' },
  // The bridge is told where agentctl is, and never looks for this package's files.
  logOverride: { 'empty-import-meta': 'silent' },
  bundle: true,
  // Git starts it for each credential, and reading it is most of that time.
  minify: true,
  platform: 'node',
  target: 'node20',
  logLevel: 'warning',
});

await bundleCommands();

// Bundling when a worker starts would cost it seconds.
const workflowsPath = `${process.cwd()}/dist/workflows/index.js`;
const failureConverterPath = `${process.cwd()}/dist/workflows/failure-converter.js`;
const { code } = await bundleWorkflowCode({ workflowsPath, failureConverterPath, logger: new DefaultLogger('WARN') });
// The SDK insists on a source map, and keeps it parsed in memory. No failure of a launch carries a stack trace.
const noMap = btoa(JSON.stringify({ version: 3, file: 'workflows.js', sources: [], names: [], mappings: '' }));
await writeFile('dist/bundles/workflows.js', code.replace(/(?<=sourceMappingURL=data:\S+;base64,)\S+\s*$/, noMap));

const { requestSchema } = await import('../dist/contract/request.js');
const { resultSchema } = await import('../dist/contract/result.js');
for (const [name, schema] of Object.entries({ request: requestSchema, result: resultSchema })) {
  const json = { title: `Slipway ${name}`, ...z.toJSONSchema(schema, { io: 'input' }) };
  await writeFile(`dist/schemas/${name}.json`, `${JSON.stringify(json, undefined, 2)}\n`);
}

await execa`chmod +x dist/cli/main.js`;
