// npm run prove [-- PART… --short --seed N --screenshot FILE]: runs the experiments, and exits with 1 if one fails.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { report } from '../bench/measure.ts';
import { HEAP_MB } from './fuzz.ts';
import type { ExperimentOptions } from './testbed.ts';

/**
 * Each experiment runs in its own process, with this wrapper command and these Node options. `faults` gets a private
 * mount namespace, in which it mounts a small disk. `losses` gets a Kubernetes cluster.
 */
const PARTS: Record<string, { wrapper?: string[]; node?: string[] }> = {
  chaos: {},
  losses: { wrapper: [join(import.meta.dirname, '../test/support/sealed'), '--cluster'] },
  faults: { wrapper: ['unshare', '--map-root-user', '--mount'] },
  stalls: {},
  restarts: {},
  fuzz: { node: [`--max-old-space-size=${HEAP_MB}`] },
  ui: {},
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    short: { type: 'boolean', default: false },
    seed: { type: 'string', default: '1' },
    screenshot: { type: 'string' },
    here: { type: 'string' },
  },
});
if (!positionals.every((name) => Object.hasOwn(PARTS, name)))
  throw new Error(`Choose from ${Object.keys(PARTS).join(', ')}.`);

async function runInThisProcess(name: string, options: ExperimentOptions) {
  const { [name]: experiment } = await import(`./${name}.ts`);
  if (name === 'fuzz') return experiment(options);
  const testbed = await (await import('./testbed.ts')).openTestbed();
  return experiment(testbed, options).finally(testbed.close);
}

if (values.here) {
  report(
    await runInThisProcess(values.here, {
      isShort: values.short,
      seed: Number(values.seed),
      screenshot: values.screenshot,
    }),
  );
  process.exit();
}
for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS)) {
  const { wrapper = [], node = [] } = PARTS[name] ?? {};
  const [program = '', ...args] = [
    ...wrapper,
    process.execPath,
    ...node,
    ...process.execArgv,
    ...process.argv.slice(1),
  ];
  const { status, error } = spawnSync(program, [...args, '--here', name], { stdio: 'inherit' });
  if (status !== 0) process.exitCode = 1;
  if (error) console.error(`${name} could not be run: ${error.message}`);
}
