import * as z from 'zod';
import { commandSchema, permissionsSchema } from './agent-request.ts';
import { text, variableName, variablesSchema } from './fields.ts';
import { strictObject } from './object-schemas.ts';
import { spellingHint } from './spelling.ts';

/**
 * The formats of an agent's output. Each one except `text` is a stream of JSON lines, which Slipway turns into a
 * readable log.
 */
export const FORMATS = ['text', 'acp', 'claude', 'codex', 'gemini', 'opencode', 'copilot', 'cursor'] as const;

export const AGENT_PLACEHOLDER = /\{\{(\w+)\}\}/g;

/** A schema for a list of arguments that may contain these placeholders and `{{workspace}}`. */
function argumentList(...placeholders: string[]) {
  const known = ['workspace', ...placeholders];
  const argument = text.superRefine((value, context) => {
    for (const [whole, name = ''] of value.matchAll(AGENT_PLACEHOLDER)) {
      const message = known.includes(name)
        ? name === 'options' && whole !== value && `must have ${whole} as an argument of its own.`
        : `has ${whole}, which is not a placeholder here. ${spellingHint(name, known)}`;
      if (message) context.addIssue({ code: 'custom', message });
    }
  });
  return z.array(argument).optional();
}

export const definitionSchema = strictObject({
  /**
   * The built-in agent from which this definition inherits the fields that it leaves out. The defaults of the other
   * fields apply only where nothing is inherited.
   * @default the built-in agent with the same name, if there is one
   */
  like: z.string().optional(),
  /** The program, or a list of the program and the arguments that must come first. Required unless it is inherited. */
  command: z.union([text.min(1), commandSchema], 'must be a program, or a list that starts with one.').optional(),
  /**
   * The arguments for a non-interactive run. If none contains `{{prompt}}`, the prompt is written to the agent's stdin.
   *
   * `{{options}}` marks where the options go: `sandbox` or `noSandbox`, `trusted` or `untrusted`, `readFolder`,
   * `model`, the request's `args`, and `resume`, in that order. Without `{{options}}`, they go last. Any argument may contain
   * `{{workspace}}`.
   * @default []
   */
  headless: argumentList('prompt', 'options'),
  /**
   * Replaces `headless` for `permissions: ask`. It must make the agent read Claude Code's stream of JSON on stdin, and ask
   * there. It is not inherited by a definition that sets `headless`.
   * @default none, and `permissions: ask` needs ACP
   */
  asking: argumentList('options'),
  /**
   * The arguments for a run in a terminal. The placeholders are those of `headless`.
   * @default none, and a request with `interactive` is invalid
   */
  interactive: argumentList('prompt', 'options'),
  /**
   * The arguments that make the agent speak the Agent Client Protocol (ACP). They may contain `{{options}}`.
   * @default `headless` if `format` is `acp`; otherwise a request with `acp` is invalid
   */
  acp: argumentList('options'),
  /**
   * The options that turn the agent's own sandbox on. Used unless the request has `sandbox: false`.
   * @default []
   */
  sandbox: argumentList(),
  /**
   * Replaces `sandbox` for a branch launch with managed credentials, to let git and `gh` reach the forge. It is not
   * inherited by a definition that sets `sandbox`.
   * @default `sandbox`
   */
  managedSandbox: argumentList(),
  /**
   * The options for a request with `sandbox: false`.
   * @default []
   */
  noSandbox: argumentList(),
  /**
   * The options for a headless run on trusted code: your own branch, or a pull request with `trusted: true`.
   * @default []
   */
  trusted: argumentList(),
  /**
   * Added to `trusted` for each server in the checkout's `.mcp.json`, whose name replaces `{{server}}`.
   * @default []
   */
  mcpServer: argumentList('server'),
  /**
   * The options for an untrusted pull request, such as those that ignore the checkout's agent settings.
   * @default []
   */
  untrusted: argumentList(),
  /**
   * The options that let the agent read a folder outside the workspace, whose path replaces `{{folder}}`. Used for a
   * launch with `companions`, but not over ACP.
   * @default []
   */
  readFolder: argumentList('folder'),
  /**
   * The options that select the request's model, which replaces `{{model}}`. Not used over ACP.
   * @default none, and a request with `model` is invalid unless it runs over ACP
   */
  model: argumentList('model'),
  /**
   * The options that continue a conversation, whose id replaces `{{session}}`. Not used over ACP.
   * @default none, and a resume starts a new conversation unless it runs over ACP
   */
  resume: argumentList('session'),
  /**
   * Where the agent keeps a conversation. Slipway saves those files, and puts them back on a machine that lacks them.
   * @default none, and the conversation is lost with its machine
   */
  sessionFiles: strictObject({
    /** The agent's folder, relative to HOME. */
    folder: z.string(),
    /**
     * The variable that replaces that folder, if it is set.
     * @default none
     */
    variable: variableName.optional(),
    /**
     * The files and folders of one session, relative to the agent's folder. `*` matches any part of one name. Each
     * pattern must have `{{session}}`, or `{{shortSession}}` for the id's first eight characters, so that it matches no
     * login and no other conversation.
     */
    patterns: z
      .array(z.string().regex(/\{\{(?:session|shortSession)\}\}/, 'must have {{session}} or {{shortSession}}.'))
      .min(1),
  }).optional(),
  /**
   * The format of the agent's output: `text`, `acp`, or the name of the built-in agent whose events it prints. With
   * `text`, only the exit code decides success, and the result has no message, usage or session.
   * @default 'text'
   */
  format: z.enum(FORMATS).optional(),
  /**
   * Which permission requests are allowed over ACP, if the launch request does not say. `ask` also applies to `asking`.
   * @default 'all'
   */
  permissions: permissionsSchema.optional(),
  /**
   * The names of the worker's environment variables that hold the agent's API key. The agent receives them. Variables
   * that the configuration names here reach no other child process.
   * @default []
   */
  keys: z.array(variableName).optional(),
  /**
   * For the launch proxy: maps each of `keys` that Slipway does not know to the variable from which the agent reads the
   * address of that key's API. The worker's environment or `env` must have the real address in that variable.
   * @default {}
   */
  urlVariables: z.record(variableName, variableName).optional(),
  /**
   * The names of further variables of the worker that the agent always receives, even on a pull request. A trailing `*`
   * matches any suffix, as in `AWS_*`.
   * @default []
   */
  variables: z
    .array(z.string().regex(/^[A-Za-z_]\w*\*?$/, 'must be a variable name, or a prefix followed by "*".'))
    .optional(),
  /**
   * Environment variables to set for the agent. They are merged with the inherited ones.
   * @default {}
   */
  env: variablesSchema.optional(),
  /**
   * Further environment variables to set on an untrusted pull request.
   * @default {}
   */
  untrustedEnv: variablesSchema.optional(),
  /**
   * Environment variables that make the agent ask for permissions over ACP. Set only if `permissions` is not `all`.
   * @default {}
   */
  askingEnv: variablesSchema.optional(),
  /**
   * Paths in a checkout from which the agent reads settings even with the `untrusted` options. An untrusted pull
   * request that contains one of them gets a warning.
   * @default []
   */
  unguarded: z.array(text).optional(),
  /**
   * Like `unguarded`, for paths that the agent reads only when it runs over ACP.
   * @default []
   */
  unguardedOverAcp: z.array(text).optional(),
  /**
   * A last paragraph for each prompt, after Slipway's instruction to leave the work uncommitted.
   * @default none
   */
  note: text.optional(),
  /**
   * The command that installs the agent. Slipway only shows it, in the hint of a failure.
   * @default none
   */
  install: text.optional(),
  /**
   * The command that logs in to the agent. Slipway only shows it, in the hint of a failure.
   * @default none
   */
  login: text.optional(),
});

/** How to run an agent that a request can name. */
export type AgentDefinition = z.infer<typeof definitionSchema>;
export type Format = (typeof FORMATS)[number];
