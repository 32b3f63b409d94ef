// npm run prove [-- PART… --short --seed N --screenshot FILE]: runs the experiments, and exits with 1 if one fails.
import { spawnSync } from 'node:child_process';
import { parseArgs } from 'node:util';
import { report } from '../bench/measure.ts';
import { HEAP_MB } from './fuzz.ts';
import type { Scale } from './lab.ts';

/** What each one's process is started with. The faults mount a small disk, which only they see. */
const PARTS: Record<string, { under?: string[]; node?: string[] }> = {
  chaos: {},
  faults: { under: ['unshare', '--map-root-user', '--mount'] },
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

async function runHere(name: string, scale: Scale) {
  const { [name]: experiment } = await import(`./${name}.ts`);
  if (name === 'fuzz') return experiment(scale);
  const lab = await (await import('./lab.ts')).openLab();
  return experiment(lab, scale).finally(lab.close);
}

if (values.here) {
  report(
    await runHere(values.here, { isShort: values.short, seed: Number(values.seed), screenshot: values.screenshot }),
  );
  process.exit();
}
for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS)) {
  const { under = [], node = [] } = PARTS[name] ?? {};
  const [program = '', ...args] = [...under, process.execPath, ...node, ...process.execArgv, ...process.argv.slice(1)];
  const { status, error } = spawnSync(program, [...args, '--here', name], { stdio: 'inherit' });
  if (status !== 0) process.exitCode = 1;
  if (error) console.error(`${name} could not be run: ${error.message}`);
}
