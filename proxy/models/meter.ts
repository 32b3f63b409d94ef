import { StringDecoder } from 'node:string_decoder';
import { createParser } from 'eventsource-parser';
import type { Price } from '../../contract/budget.ts';
import type { Spend } from '../ledger.ts';
import type { Api, Usage } from './apis.ts';
import { fieldsOf, parseJson, type Json } from './json.ts';

export type Meter = ReturnType<typeof createMeter>;

/** For estimates: the usual ratio for English text and code. */
const CHARACTERS_PER_TOKEN = 4;
/** The fields that hold generated text, in the events of all APIs. */
const TEXT_FIELD = /^(?:text|content|delta|thinking|reasoning(?:_content)?|partial_json|arguments)$/;

/** Reads the usage from one answer as it passes. What the answer does not report is estimated from the text. */
export function createMeter(api: Api, requestCharacters: number) {
  const decoder = new StringDecoder();
  let reported: Json | undefined;
  let isComplete = false;
  let generatedCharacters = 0;
  /** The answer so far, until it turns out to be a stream of events. */
  let whole: string | undefined = '';

  function take(event: Json): void {
    const fields = Object.entries(fieldsOf(api.findUsage(event))).filter(([, value]) => value !== null);
    if (fields.length > 0) reported = { ...reported, ...Object.fromEntries(fields) };
    isComplete ||= api.isLast(event);
    generatedCharacters += textLengthOf(event);
  }

  const parser = createParser({
    onEvent({ data }) {
      whole = undefined;
      take(fieldsOf(parseJson(data)));
    },
  });

  return {
    /** Returns whether the chunk reported usage. */
    push(chunk: Buffer): boolean {
      const [text, before] = [decoder.write(chunk), reported];
      if (whole !== undefined) whole += text;
      parser.feed(text);
      return reported !== before;
    },
    /** Call this if the answer has come to its end. */
    finish(): void {
      parser.feed('\n\n');
      if (whole === undefined) return;
      // Without `alt=sse`, Gemini streams a JSON array.
      for (const answer of [parseJson(whole)].flat()) take(fieldsOf(answer));
      isComplete = true;
    },
    usage(): Usage {
      const output = Math.ceil(generatedCharacters / CHARACTERS_PER_TOKEN);
      const input = Math.ceil(requestCharacters / CHARACTERS_PER_TOKEN);
      if (!reported) return { input, cacheRead: 0, cacheWrite: 0, output };
      const usage = api.readUsage(reported);
      return isComplete ? usage : { ...usage, output: Math.max(usage.output, output) };
    },
  };
}

function textLengthOf(value: unknown, name = ''): number {
  if (typeof value === 'string') return TEXT_FIELD.test(name) ? value.length : 0;
  if (typeof value !== 'object' || value === null) return 0;
  return Object.entries(value).reduce((sum, [key, inner]) => sum + textLengthOf(inner, key), 0);
}

/** The price under the model's own name, or else under the longest pattern that matches. */
export function findPrice(prices: Record<string, Price>, model: string): Price | undefined {
  if (Object.hasOwn(prices, model)) return prices[model];
  const patterns = Object.keys(prices).filter((name) => name.endsWith('*') && model.startsWith(name.slice(0, -1)));
  const [longest] = patterns.sort((one, other) => other.length - one.length);
  return longest === undefined ? undefined : prices[longest];
}

export function spendOf({ input, cacheRead, cacheWrite, output }: Usage, price: Price | undefined): Spend {
  const tokens = input + cacheRead + cacheWrite + output;
  if (!price) return { tokens, usd: 0, isUnpriced: true };
  const cached = cacheRead * (price.cacheRead ?? price.input) + cacheWrite * (price.cacheWrite ?? price.input);
  return { tokens, usd: (input * price.input + cached + output * price.output) / 1e6 };
}
