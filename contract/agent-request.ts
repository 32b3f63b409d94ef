import * as z from 'zod';
import { LIMITS, text, textUpTo } from './fields.ts';
import { strictObject } from './object-schemas.ts';

export const commandSchema = z
  .array(text)
  .max(1000)
  .refine(([program]) => Boolean(program), 'must start with the program to run.');

export const permissionsSchema = z.enum(['all', 'edits', 'reads', 'ask']);
export type Permissions = z.infer<typeof permissionsSchema>;

// The doc comments are for TypeScript users, and `describe` is for the JSON Schema.
export const agentSchema = strictObject({
  /** A program and its arguments, run in the workspace without a shell. Give either this or `name`. */
  command: commandSchema.optional().describe('A program and its arguments, run without a shell.'),
  /** The name of a built-in agent, such as `claude` or `codex`, or of an agent in the worker's configuration. */
  name: z.string().max(LIMITS.name).optional().describe("A built-in agent, or one in the worker's configuration."),
  /**
   * The task, up to 256 KiB. Slipway appends an instruction to leave the work uncommitted. Required with `name` or `acp`, unless the
   * agent is `interactive`.
   */
  prompt: textUpTo(LIMITS.prompt)
    .optional()
    .describe('The task. Slipway adds the instruction to leave the tree uncommitted.'),
  /**
   * The model for a named agent or an ACP agent.
   * @default the agent's own default
   */
  model: text
    .max(LIMITS.name)
    .regex(/^[^-]/, 'starts with "-", like an option.')
    .optional()
    .describe("The model to use. Default: the agent's own."),
  /**
   * More arguments for a named agent.
   * @default []
   */
  args: z.array(text).max(1000).optional().describe('More arguments for a named agent.'),
  /**
   * Whether a named agent uses its own sandbox. Turn it off inside a container, or for commands that need the network.
   * For Slipway's sandbox, which contains the whole launch, use `executor: 'sandbox'`.
   * @default true, but false on an executor that has the launch proxy
   */
  sandbox: z
    .boolean()
    .optional()
    .describe("Use the named agent's own sandbox. For Slipway's sandbox, use `executor: sandbox`."),
  /**
   * Runs the agent in its own terminal, which `attach` connects to. Cannot be combined with `acp`.
   * @default false
   */
  interactive: z.boolean().optional().describe('Run the agent in its own terminal, which `attach` connects to.'),
  /**
   * Talks to the agent over the Agent Client Protocol (ACP).
   * @default false, unless the agent's definition has `format: acp`
   */
  acp: z.boolean().optional().describe('Talk to the agent over the Agent Client Protocol.'),
  /**
   * Which of an ACP agent's permission requests are allowed. `reads` allows reading, searching and thinking, and
   * `edits` also allows editing, deleting and moving files. With `ask`, which also works for Claude Code, each
   * request waits for `approve` or `deny`. This is no sandbox: it covers only what the agent asks about.
   * @default the `permissions` of the agent's definition, else 'all'
   */
  permissions: permissionsSchema.optional().describe("Which of the agent's requests are allowed. Default: all."),
  /**
   * The names of up to 20 servers under `mcp` in the worker's configuration. The agent may use all of their tools. For a
   * server with secrets, a pull request also needs `trusted`.
   * @default []
   */
  mcp: z
    .array(z.string().max(LIMITS.name))
    .max(LIMITS.mcpServers)
    .optional()
    .describe("MCP servers from the worker's configuration."),
  /**
   * Whether a resume continues the agent's previous conversation. With false, it starts a new one.
   * @default true
   */
  continue: z.boolean().optional().describe("On a resume: continue the agent's conversation. Default: true."),
});
