import type { RunInput } from '../contract/steps.ts';

// Workers of the first release accept nothing longer than this, and they refuse a request that is left out.
const MAX_REPEATED_PROMPT = 64 * 1024;
const MAX_REPEATED_REQUEST = 256 * 1024;

/** Leaves out a long request, so that the history holds it once, and not again for each step that takes the input. */
export function withoutLongRequest(input: RunInput): RunInput {
  const prompt = (input.request as { agent?: { prompt?: unknown } } | null | undefined)?.agent?.prompt;
  const isLong =
    (typeof prompt === 'string' && prompt.length > MAX_REPEATED_PROMPT) ||
    JSON.stringify([input.request]).length > MAX_REPEATED_REQUEST + 2;
  return isLong ? { ...input, request: 'omitted', isRequestOmitted: true } : input;
}
