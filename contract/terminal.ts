import { z } from 'zod';
import { parse } from './parse.ts';
import { toInvalidRequest } from './parse-request.ts';
import { commandSchema, variablesSchema } from './request.ts';

const dimension = z.int().min(1).max(10_000);

const callSchema = z.strictObject({
  /**
   * The program and its arguments.
   * @default the user's shell
   */
  command: commandSchema.optional(),
  /** Environment variables that override the launch's. */
  env: variablesSchema.optional(),
  /** If present, the command runs in a terminal of this size. */
  size: z.strictObject({ columns: dimension, rows: dimension }).optional(),
  /** Attaches to the agent's terminal instead of starting a command. */
  attach: z.boolean().optional(),
});

/** The first line that a caller sends to the gateway, to run a command in a launch. */
export type CommandCall = z.infer<typeof callSchema>;

export const parseCommandCall = (input: unknown) => parse(callSchema, input, toInvalidRequest);
