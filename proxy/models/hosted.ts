// A model's provider can search, fetch URLs and run code for a request. Any of those would lead around the list of
// hosts, and some are billed apart from tokens.
import { fieldsOf, type Json } from './json.ts';

/** The types of tools that the client runs itself. Anthropic's ordinary tools have no type. */
const CLIENT_TOOL =
  /^(?:function|custom|namespace|local_shell|apply_patch|tool_search\w*|(?:bash|text_editor|computer|memory)_\d+)$/;

const HOSTED_FIELDS = [
  // Anthropic's remote MCP servers and code containers.
  ...['mcp_servers', 'container'],
  // OpenAI's search, its stored prompts, which can have tools, and answers that are collected later, uncounted.
  ...['web_search_options', 'prompt', 'background'],
  // Gemini's stored context, which can have tools, and the search of OpenRouter and xAI.
  ...['cachedContent', 'cached_content', 'plugins', 'search_parameters'],
  // OpenRouter's fallback models and presets, which can search too, and have other prices.
  ...['models', 'preset'],
];

/** Models that search by themselves. */
const SEARCHING_MODEL = /search|sonar|:online|@preset/i;
const URL_FIELD = /^(?:image|file|video|audio)_url$|^file_?uri$/i;

/** Names the first thing in a request that the provider would do outside the model. */
export function findHostedFeature(body: Json, model: string): string | undefined {
  if (SEARCHING_MODEL.test(model)) return 'a model that searches the web';
  return HOSTED_FIELDS.find((field) => body[field]) ?? findInValue(body);
}

function findInValue(value: unknown): string | undefined {
  if (Array.isArray(value)) return firstOf(value, findInValue);
  const fields = fieldsOf(value);
  return firstOf(Object.entries(fields), ([name, inner]) => {
    if (name === 'tools') return firstOf([inner].flat(), findHostedTool);
    if (isToolData(fields, name)) return undefined;
    if (name === 'source' && fieldsOf(inner).type === 'url') return 'a file by its URL';
    if (name === 'file_data' && typeof inner === 'string' && /^\s*https?:/i.test(inner)) return 'a file by its URL';
    if (!URL_FIELD.test(name) || inner === null) return findInValue(inner);
    const url = fieldsOf(inner).url ?? inner;
    return typeof url === 'string' && url.startsWith('data:') ? undefined : 'a file by its URL';
  });
}

/** Whether a field holds the input or output of one of the client's tools, or a schema, whose names are free. */
function isToolData({ type }: Json, name: string): boolean {
  return (
    (name === 'input' && type === 'tool_use') || /^(?:args|response|schema|response_?(?:json_?)?schema)$/i.test(name)
  );
}

function findHostedTool(value: unknown): string | undefined {
  const tool = fieldsOf(value);
  if (tool.type === undefined || tool.type === null) {
    // Gemini names the kind of a tool by its key.
    const kind =
      'input_schema' in tool ? undefined : Object.keys(tool).find((key) => !/^function_?declarations$/i.test(key));
    return kind && `the tool ${kind}`;
  }
  const isLocalShell = tool.type === 'shell' && fieldsOf(tool.environment).type === 'local';
  if (typeof tool.type === 'string' && (CLIENT_TOOL.test(tool.type) || isLocalShell))
    return firstOf([tool.tools ?? []].flat(), findHostedTool);
  return `the tool ${JSON.stringify(tool.type)}`;
}

function firstOf<T>(items: T[], find: (item: T) => string | undefined): string | undefined {
  for (const item of items) {
    const found = find(item);
    if (found !== undefined) return found;
  }
  return undefined;
}
