import { z } from 'zod';
import { parse } from './parse.ts';
import { refuse } from './parse-request.ts';
import { commandSchema, variablesSchema } from './request.ts';

const side = z.int().min(1).max(10_000);

const callSchema = z.strictObject({
  /** Default: the user's shell. */
  command: commandSchema.optional(),
  /** These win over the launch's environment. */
  env: variablesSchema.optional(),
  /** With a size, the command gets a terminal. */
  size: z.strictObject({ columns: side, rows: side }).optional(),
  /** Join the agent's own terminal, and start nothing. */
  attach: z.boolean().optional(),
});

/** The first line that a caller sends to the gateway, to run a command in a launch. */
export type CommandCall = z.infer<typeof callSchema>;

export const parseCommandCall = (input: unknown) => parse(callSchema, input, refuse);
