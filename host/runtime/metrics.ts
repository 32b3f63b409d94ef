import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Result } from '../../contract/result.ts';

export type Metrics = ReturnType<typeof createMetrics>;

/** The worker's Prometheus metrics. docs/operations.md lists them. */
export function createMetrics() {
  const registry = new Registry();
  const describe = (name: string, help: string) => ({ name: `slipway_${name}`, help, registers: [registry] });
  const launches = new Counter({
    ...describe('launches_total', 'Runs that have ended on this host.'),
    labelNames: ['outcome', 'code', 'executor'],
  });
  const counter = (name: string, help: string) =>
    new Counter({ ...describe(name, help), labelNames: ['agent', 'executor'] });
  const tokens = counter('tokens_total', 'Input and output tokens of the runs that have ended.');
  const dollars = counter('cost_usd_total', 'US dollars of the runs that have ended.');
  const unknown = counter('unknown_cost_runs_total', 'Runs that have ended without reporting their whole cost.');
  const steps = new Histogram({
    ...describe('step_seconds', 'How long steps took.'),
    labelNames: ['step'],
    buckets: [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000],
  });
  const lookups = new Counter({
    ...describe('cache_lookups_total', 'Uses of a mirror, an LFS file or a spare workspace.'),
    labelNames: ['cache', 'result'],
  });
  const checkpoints = new Histogram({
    ...describe('checkpoint_seconds', 'How long checkpoints took.'),
    labelNames: ['result'],
    buckets: [0.03, 0.1, 0.3, 1, 3, 10, 30, 100],
  });
  return {
    registry,
    unsafeLaunches: new Gauge(describe('storage_pending_launches', 'Launches of which the storage lacks something.')),
    unsafeSeconds: new Gauge(describe('storage_pending_seconds', 'The age of the oldest change that it lacks.')),
    checkpointEnded(result: 'saved' | 'unchanged' | 'failed', ms: number) {
      checkpoints.observe({ result }, ms / 1000);
    },
    cacheBytes: new Gauge(describe('cache_bytes', 'The size of the cache.')),
    openLaunches: new Gauge(describe('open_launches', 'Runs on this host that have not ended.')),
    runningAgents: new Gauge(describe('running_agents', 'Agents that are running.')),
    hasCapacity: new Gauge(describe('has_room', '1 while this host takes new launches.')),
    runEnded({ state, failure, executor = '', agent, runs }: Result) {
      launches.inc({ outcome: state, code: failure?.code ?? '', executor });
      const [labels, usage = {}] = [{ agent: agent?.name ?? '', executor }, runs?.at(-1)?.usage];
      if (usage.tokens) tokens.inc(labels, usage.tokens);
      if (usage.usd) dollars.inc(labels, usage.usd);
      if (usage.usd === undefined || usage.isPartial) unknown.inc(labels);
    },
    stepEnded(step: string, ms: number) {
      steps.observe({ step }, ms / 1000);
    },
    cacheLookup(cache: 'mirror' | 'submodule' | 'lfs' | 'spare', isHit: boolean) {
      lookups.inc({ cache, result: isHit ? 'hit' : 'miss' });
    },
  };
}
