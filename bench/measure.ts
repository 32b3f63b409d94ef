export interface Figure {
  name: string;
  value: string;
  target?: string;
  isMet?: boolean;
}

export function median(samples: number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  return sorted[Math.floor(sorted.length / 2)] ?? NaN;
}

export function spread(samples: number[]): string {
  const ms = (value: number) => value.toFixed(0);
  return `${ms(median(samples))} ms (${ms(Math.min(...samples))} to ${ms(Math.max(...samples))})`;
}

export async function timed(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Takes a sample of each way in turn, so that a slow spell of the machine hits all alike. The first round warms up. */
export async function inTurns<Way extends string>(rounds: number, ways: Record<Way, () => Promise<number>>) {
  const names = Object.keys(ways) as Way[];
  const samples = Object.fromEntries(names.map((name) => [name, [] as number[]])) as Record<Way, number[]>;
  for (let round = 0; round <= rounds; round++) {
    for (const name of names) {
      const sample = await ways[name]();
      if (round > 0) samples[name].push(sample);
    }
  }
  return samples;
}

export function atMost(name: string, value: number, limit: number, unit: string): Figure {
  const shown = unit === '×' ? value.toFixed(2) : value.toFixed(unit === 's' ? 1 : 0);
  return { name, value: `${shown} ${unit}`, target: `at most ${limit} ${unit}`, isMet: value <= limit };
}
