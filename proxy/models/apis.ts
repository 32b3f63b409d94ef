// The model APIs that the proxy knows: their routes, and where each reports its usage.
import { fieldsOf, type Json } from './json.ts';

export interface Usage {
  /** The input tokens that were neither read from the cache nor written to it. */
  input: number;
  cacheRead: number;
  cacheWrite: number;
  output: number;
}

export interface Api {
  /** Matches the path after the route's name. The group `model` is the model, for an API that names it there. */
  path: RegExp;
  /** The object with the usage, in an answer or in one event of a stream. Later fields replace earlier ones. */
  findUsage: (event: Json) => unknown;
  readUsage: (fields: Json) => Usage;
  /** Whether the usage is complete once this event has come. */
  isLast: (event: Json) => boolean;
  /** Changes a request so that its answer reports usage. */
  prepare?: (body: Json) => Json;
}

const count = (value: unknown) => (typeof value === 'number' && value > 0 ? value : 0);

/** For an API whose count of input tokens includes the cached ones. */
function cachedWithinInput(input: unknown, cached: unknown, output: number): Usage {
  const cacheRead = Math.min(count(cached), count(input));
  return { input: count(input) - cacheRead, cacheRead, cacheWrite: 0, output };
}

const ANTHROPIC: Api = {
  path: /^(?:\/v1)?\/messages$/,
  findUsage: ({ usage, message }) => usage ?? fieldsOf(message).usage,
  readUsage: (usage) => ({
    input: count(usage.input_tokens),
    cacheRead: count(usage.cache_read_input_tokens),
    cacheWrite: count(usage.cache_creation_input_tokens),
    output: count(usage.output_tokens),
  }),
  isLast: ({ type }) => type === 'message_delta',
};

const OPENAI_RESPONSES: Api = {
  path: /^(?:\/v1)?\/responses(?:\/compact)?$/,
  findUsage: ({ usage, response }) => usage ?? fieldsOf(response).usage,
  readUsage: ({ input_tokens: input, input_tokens_details: details, output_tokens: output }) =>
    cachedWithinInput(input, fieldsOf(details).cached_tokens, count(output)),
  isLast: ({ type }) => /^response\.(?:completed|incomplete|failed)$/.test(String(type)),
};

const OPENAI_CHAT: Api = {
  path: /^(?:\/v1)?\/chat\/completions$/,
  findUsage: ({ usage }) => usage,
  readUsage: ({ prompt_tokens: input, prompt_tokens_details: details, completion_tokens: output }) =>
    cachedWithinInput(input, fieldsOf(details).cached_tokens, count(output)),
  isLast: ({ usage }) => Boolean(usage),
  prepare: (body) =>
    body.stream ? { ...body, stream_options: { ...fieldsOf(body.stream_options), include_usage: true } } : body,
};

const GEMINI: Api = {
  path: /^(?:\/v1(?:beta|alpha)?)?\/models\/(?<model>\w[\w.-]*):(?:streamG|g)enerateContent$/,
  findUsage: ({ usageMetadata }) => usageMetadata,
  readUsage: (usage) =>
    cachedWithinInput(
      count(usage.promptTokenCount) + count(usage.toolUsePromptTokenCount),
      usage.cachedContentTokenCount,
      count(usage.candidatesTokenCount) + count(usage.thoughtsTokenCount),
    ),
  isLast: ({ candidates }) => Array.isArray(candidates) && candidates.some((it) => fieldsOf(it).finishReason),
};

export const APIS = [ANTHROPIC, OPENAI_RESPONSES, OPENAI_CHAT, GEMINI];

/** The routes that only count a prompt's tokens, and cost nothing. */
export const FREE_PATH =
  /^(?:\/v1)?\/messages\/count_tokens$|^(?:\/v1(?:beta|alpha)?)?\/models\/\w[\w.-]*:countTokens$/;
