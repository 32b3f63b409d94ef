// npm run bench [-- PART… --repo URL --pr N --chart FILE]: measures, prints a table, and exits with 1 if a target is
// missed.
import { writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import type { WorkerConfig } from '../dist/worker/index.js';
import { agents } from './agents.ts';
import { burst } from './burst.ts';
import { drawChart } from './chart.ts';
import { checkpoint } from './checkpoint.ts';
import { credentials } from './credentials.ts';
import { durability } from './durability.ts';
import { history } from './history.ts';
import { idle } from './idle.ts';
import { launch } from './launch.ts';
import { report, type Figure } from './measure.ts';
import { monorepo } from './monorepo.ts';
import { NPM_SPARE_CONFIG, npmSpare } from './npm-spare.ts';
import { remote } from './remote.ts';
import { createContext } from './context.ts';
import { sandbox } from './sandbox.ts';
import { snapshot } from './snapshot.ts';
import { spare } from './spare.ts';
import { list, messages } from './steering.ts';

const PARTS = {
  launch,
  history,
  spare,
  burst,
  idle,
  durability,
  snapshot,
  checkpoint,
  monorepo,
  credentials,
  agents,
  messages,
  list,
  sandbox,
  remote,
  npm: npmSpare,
};
/** The worker's settings, for the parts that do not use the defaults. */
const CONFIGS: Record<string, WorkerConfig> = { history: { cache: { share: true } }, npm: NPM_SPARE_CONFIG };

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { repo: { type: 'string' }, pr: { type: 'string', default: '1' }, chart: { type: 'string' } },
});
const all = Object.keys(PARTS).filter((name) => !['remote', 'npm'].includes(name) || process.env.TEST_ENGINES);
const names = positionals.length > 0 ? positionals : values.repo ? ['launch', 'spare', 'burst'] : all;
if (!names.every((name) => Object.hasOwn(PARTS, name)))
  throw new Error(`Choose from ${Object.keys(PARTS).join(', ')}.`);

const figures: Figure[] = [];
for (const name of names) {
  console.error(`Measuring ${name}…`);
  const context = await createContext(
    values.repo === undefined ? undefined : { repo: values.repo, pr: Number(values.pr) },
    CONFIGS[name],
  );
  try {
    figures.push(...(await PARTS[name as keyof typeof PARTS](context)));
  } finally {
    await context.close();
  }
}
report(figures);
if (values.chart) writeFileSync(values.chart, drawChart(figures.flatMap(({ bar }) => bar ?? [])));
