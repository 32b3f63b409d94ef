import * as z from 'zod';
import { commandSchema } from './agent-request.ts';
import { variableName, variablesSchema } from './fields.ts';
import { isSafeForTokens } from './forge.ts';
import { strictObject } from './object-schemas.ts';

/** Agents put a server's name into the names of its tools, and Gemini CLI splits those at the first underscore. */
export const mcpServerName = z
  .string()
  .regex(/^[A-Za-z][A-Za-z\d-]{0,39}$/, 'must be a letter followed by up to 39 letters, digits and "-".');

export const mcpServerSchema = strictObject({
  /** The program and its arguments, for a server that runs beside the agent. Give either this or `url`. */
  command: commandSchema.optional(),
  /**
   * Environment variables for `command`.
   * @default {}
   */
  env: variablesSchema.optional(),
  /**
   * The names of the worker's environment variables that `command` needs.
   * @default []
   */
  secrets: z.array(variableName).optional(),
  /** The address of a server that speaks streamable HTTP. */
  url: z
    .string()
    .refine(isSafeForTokens, 'must be an https address with no user in it, or one on loopback.')
    .optional(),
  /**
   * The name of the worker's environment variable that holds the bearer token for `url`.
   * @default none
   */
  tokenEnv: variableName.optional(),
})
  .refine(
    ({ command, url }) => (command === undefined) !== (url === undefined),
    'must have exactly one of command, url.',
  )
  .refine(
    ({ url, env, secrets, tokenEnv }) => (url === undefined ? tokenEnv : (env ?? secrets)) === undefined,
    'may have env and secrets only with command, and tokenEnv only with url.',
  );

/** A server of the Model Context Protocol that a request can name. */
export type McpServer = z.infer<typeof mcpServerSchema>;

/** The names of the worker's variables that a server needs. */
export function secretsOf({ secrets = [], tokenEnv }: McpServer): string[] {
  return tokenEnv === undefined ? secrets : [tokenEnv];
}
