import * as z from 'zod';
import { strictObject } from './object-schemas.ts';

export const budgetSchema = strictObject({
  /**
   * The most input and output tokens, together, over all runs of the launch. Cached tokens count too.
   * @default no limit
   */
  tokens: z.int().positive('must be more than zero.').optional().describe('Input and output tokens together.'),
  /**
   * The most US dollars, over all runs of the launch. It needs `prices` in the worker's configuration.
   * @default no limit
   */
  usd: z.number().positive('must be more than zero.').optional().describe("US dollars, at the worker's prices."),
});

const dollars = z.number().min(0, 'must not be negative.');

export const priceSchema = strictObject({
  /** US dollars for a million input tokens. */
  input: dollars,
  /** US dollars for a million output tokens. */
  output: dollars,
  /**
   * US dollars for a million input tokens that are read from the cache.
   * @default `input`
   */
  cacheRead: dollars.optional(),
  /**
   * US dollars for a million input tokens that are written to the cache.
   * @default `input`
   */
  cacheWrite: dollars.optional(),
});

export type Budget = z.infer<typeof budgetSchema>;
export type Price = z.infer<typeof priceSchema>;
