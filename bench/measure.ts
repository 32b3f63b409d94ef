import { readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { table } from '../cli/io/format.ts';

export interface Bar {
  group: string;
  title: string;
  ms: number;
  isSlipway: boolean;
}

export interface Figure {
  name: string;
  value: string;
  target?: string;
  isMet?: boolean;
  /** The figure's bar in the chart, if it has one. */
  bar?: Bar;
}

export function median(samples: number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  return sorted[Math.floor(sorted.length / 2)] ?? NaN;
}

/** Formats times as "median ms (minimum to maximum)". */
export function formatSamples(samples: number[]): string {
  const ms = (value: number) => value.toFixed(0);
  return `${ms(median(samples))} ms (${ms(Math.min(...samples))} to ${ms(Math.max(...samples))})`;
}

export async function timed(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/**
 * Samples each variant once per round, so that a temporary slowdown of the machine affects all variants equally.
 * An extra first round warms up, and is discarded.
 */
export async function sampleInterleaved<Variant extends string>(
  rounds: number,
  variants: Record<Variant, () => Promise<number>>,
) {
  const names = Object.keys(variants) as Variant[];
  const samples = Object.fromEntries(names.map((name) => [name, [] as number[]])) as Record<Variant, number[]>;
  for (let round = 0; round <= rounds; round++) {
    for (const name of names) {
      const sample = await variants[name]();
      if (round > 0) samples[name].push(sample);
    }
  }
  return samples;
}

export function atMost(name: string, value: number, limit: number, unit: string): Figure {
  const shown = unit === '×' ? value.toFixed(2) : value.toFixed(unit === 's' ? 1 : 0);
  return { name, value: `${shown} ${unit}`, target: `at most ${limit} ${unit}`, isMet: value <= limit };
}

export function atLeast(name: string, value: number, limit: number, unit: string): Figure {
  return { ...atMost(name, value, limit, unit), target: `at least ${limit} ${unit}`, isMet: value >= limit };
}

/** A process's proportional set size, in MB. Linux only. */
export function memoryOf(pid: number | string): number {
  return (Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))?.[1]) * 1024) / 1e6;
}

/** The CPU time that a process has used, in milliseconds. Linux only. */
export function cpuMs(pid: number): number {
  const [user = NaN, system = NaN] = readFileSync(`/proc/${pid}/stat`, 'utf8')
    .replace(/.*\) /s, '')
    .split(' ')
    .slice(11)
    .map(Number);
  return (user + system) * 10;
}

/** The CPU time that all processes of the machine have used, in milliseconds. Linux only. */
export function machineCpuMs(): number {
  const [user = NaN, nice = NaN, system = NaN, , , irq = NaN, softIrq = NaN] = readFileSync('/proc/stat', 'utf8')
    .split(/\s+/)
    .slice(1)
    .map(Number);
  return (user + nice + system + irq + softIrq) * 10;
}

/** Prints the figures, and makes the exit status 1 if a target is missed. */
export function report(figures: Figure[]): void {
  console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}`);
  const rows = figures.map(({ name, value, target = '', isMet }) => [
    name,
    value,
    target,
    isMet === false ? 'MISSED' : '',
  ]);
  console.log(table(rows).join('\n'));
  if (figures.some(({ isMet }) => isMet === false)) process.exitCode = 1;
}
