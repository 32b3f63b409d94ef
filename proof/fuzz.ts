import { getHeapStatistics } from 'node:v8';
import fc from 'fast-check';
import { atMost, timed, type Figure } from '../bench/measure.ts';
import { messageOf } from '../contract/failure.ts';
import { shorten } from '../contract/text.ts';
import type { ExperimentOptions } from './testbed.ts';
import { OVERSIZED_INPUTS, PARSERS } from './parsers.ts';

export const HEAP_MB = 96;
const MAX_REJECTION_MS = 1000;

/**
 * Feeds each parser seeded random input, and then oversized input. The process has a small heap, so a leak crashes it.
 */
export async function fuzz({ isShort, seed }: ExperimentOptions): Promise<Figure[]> {
  const numRuns = isShort ? 1000 : 10_000;
  const figures = [atMost('Fuzzing: the heap limit', getHeapStatistics().heap_size_limit / 2 ** 20, 2 * HEAP_MB, 'MB')];
  for (const [name, property] of Object.entries(PARSERS)) {
    const { failed, counterexample, errorInstance } = await fc.check(property, { numRuns, seed });
    if (failed) console.error(name, fc.stringify(counterexample), errorInstance);
    figures.push({ name: `  ${name}`, value: failed ? 'fails' : `${numRuns} inputs`, isMet: !failed });
  }
  for (const [name, { feed, expectedError }] of Object.entries(OVERSIZED_INPUTS)) {
    let answer = 'accepted';
    const ms = await timed(() => feed().catch((error: unknown) => (answer = messageOf(error))));
    const figure = atMost(`  ${name}`, ms, MAX_REJECTION_MS, 'ms');
    figures.push(expectedError.test(answer) ? figure : { ...figure, value: shorten(answer, 80), isMet: false });
  }
  return figures;
}
