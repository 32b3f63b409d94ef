// npm run bench [-- NAME…]: measures, prints a table, and exits with 1 if a target is missed.
import { cpus } from 'node:os';
import { table } from '../cli/format.ts';
import { agents } from './agents.ts';
import { credentials } from './credentials.ts';
import { durability } from './durability.ts';
import { launch } from './launch.ts';
import type { Figure } from './measure.ts';
import { remote } from './remote.ts';
import { startRig } from './rig.ts';
import { snapshot } from './snapshot.ts';

const BENCHMARKS = { launch, durability, snapshot, credentials, agents, remote };

const names =
  process.argv.length > 2
    ? process.argv.slice(2)
    : Object.keys(BENCHMARKS).filter((name) => name !== 'remote' || process.env.TEST_ENGINES);
const figures: Figure[] = [];
for (const name of names) {
  if (!Object.hasOwn(BENCHMARKS, name)) throw new Error(`Choose from ${Object.keys(BENCHMARKS).join(', ')}.`);
  const rig = await startRig();
  try {
    figures.push(...(await BENCHMARKS[name as keyof typeof BENCHMARKS](rig)));
  } finally {
    await rig.close();
  }
}

console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}`);
const rows = figures.map(({ name, value, target = '', isMet }) => [
  name,
  value,
  target,
  isMet === false ? 'MISSED' : '',
]);
console.log(table(rows).join('\n'));
if (figures.some(({ isMet }) => isMet === false)) process.exitCode = 1;
