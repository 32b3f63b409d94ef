import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { STEP_NAMES } from '../../contract/steps.ts';
import { assertReplays, replay } from '../../worker/replay.ts';
import { ROOT } from '../support/sandbox.ts';

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: { core: 'ERROR' } } } });

const folder = join(ROOT, 'test/histories');
const files = readdirSync(folder).flatMap((name) => (name.endsWith('.json') ? [join(folder, name)] : []));
const eventsOf = (file: string): Record<string, Record<string, unknown>>[] =>
  JSON.parse(readFileSync(file, 'utf8')).events;

test('there is a saved history of a failure in each step, and all histories replay', async () => {
  const failing = STEP_NAMES.filter((step) => step !== 'failLaunch').map((step) => join(folder, `failed-${step}.json`));
  expect(files).toEqual(expect.arrayContaining(failing));
  await assertReplays(files);
});

test('a workflow whose steps are reordered fails its replay', async () => {
  const code = readFileSync(join(ROOT, 'dist/bundles/workflows.js'), 'utf8');
  const reordered = code.replace(/(await run\.step\('clone'\);)(\s+)(await run\.step\('fetchRef'\);)/, '$3$2$1');
  const [report] = await replay([join(folder, 'completed.json')], { workflowBundle: { code: reordered } });
  expect(report?.error).toMatch(/Nondeterminism.*clone.*fetchRef/i);
});

test('every activity was scheduled with one attempt, and none was started twice', () => {
  const events = files.flatMap(eventsOf);
  const scheduled = events.flatMap((event) => event.activityTaskScheduledEventAttributes ?? []);
  expect(scheduled.length).toBeGreaterThan(files.length);
  for (const activity of scheduled) expect(activity.retryPolicy).toMatchObject({ maximumAttempts: 1 });
  expect(new Set(events.flatMap((event) => event.activityTaskStartedEventAttributes?.attempt ?? []))).toEqual(
    new Set([1]),
  );
});

test('replaying nothing proves nothing', async () => {
  await expect(assertReplays([])).rejects.toMatchObject({ code: 'REPLAY_FAILED' });
});
