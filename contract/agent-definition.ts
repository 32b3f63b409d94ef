import { z } from 'zod';
import { commandSchema, permissionsSchema, text, variableName, variablesSchema } from './request.ts';
import { spellingHint } from './spelling.ts';

/** What an agent prints. Each but `text` is a stream of JSON lines, which becomes a readable log. */
export const FORMATS = ['text', 'acp', 'claude', 'codex', 'gemini', 'opencode', 'copilot', 'cursor'] as const;

export const AGENT_PLACEHOLDER = /\{\{(\w+)\}\}/g;

function words(...placeholders: string[]) {
  const known = ['workspace', ...placeholders];
  const word = text.superRefine((value, context) => {
    for (const [whole, name = ''] of value.matchAll(AGENT_PLACEHOLDER)) {
      const message = known.includes(name)
        ? name === 'options' && whole !== value && `must have ${whole} as an argument of its own.`
        : `has ${whole}, which is not a placeholder here. ${spellingHint(name, known)}`;
      if (message) context.addIssue({ code: 'custom', message });
    }
  });
  return z.array(word).optional();
}

export const definitionSchema = z.strictObject({
  /** A built-in agent whose fields this one starts from. Default: the one of the same name. */
  like: z.string().optional(),
  /** The program, with any arguments that must come first. */
  command: z.union([text.min(1), commandSchema], 'must be a program, or a list that starts with one.').optional(),
  /** The arguments for a turn with nobody there. Without `{{prompt}}`, the prompt is its input. */
  headless: words('prompt', 'options'),
  interactive: words('prompt', 'options'),
  /** The arguments that make it speak ACP, where `format` is another. */
  acp: words('options'),
  /** These, with the request's `args` before `resume`, are the `{{options}}`. Default place: the end. */
  sandbox: words(),
  noSandbox: words(),
  trusted: words(),
  untrusted: words(),
  model: words('model'),
  resume: words('session'),
  format: z.enum(FORMATS).optional(),
  permissions: permissionsSchema.optional(),
  /** The worker's variables that hold its key. */
  keys: z.array(variableName).optional(),
  /** The worker's other variables that it always gets. A last `*` stands for any ending. */
  variables: z
    .array(z.string().regex(/^[A-Za-z_]\w*\*?$/, 'must be a variable name, or its start and "*".'))
    .optional(),
  env: variablesSchema.optional(),
  untrustedEnv: variablesSchema.optional(),
  /** What makes it ask over ACP, where `permissions` is not `all`. */
  askingEnv: variablesSchema.optional(),
  /** The paths in a checkout from which it takes settings even so. An untrusted one that has them gets a warning. */
  unguarded: z.array(text).optional(),
  unguardedOverAcp: z.array(text).optional(),
  /** Follows the standing instruction in each prompt. */
  note: text.optional(),
  /** The commands that a person runs to install it, and to log in. */
  install: text.optional(),
  login: text.optional(),
});

/** How to run an agent that a request can name. */
export type AgentDefinition = z.infer<typeof definitionSchema>;
export type Format = (typeof FORMATS)[number];
