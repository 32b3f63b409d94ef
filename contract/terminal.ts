import * as z from 'zod';
import { commandSchema } from './agent-request.ts';
import { variablesSchema } from './fields.ts';
import { strictObject } from './object-schemas.ts';
import { parse } from './parse.ts';
import { toInvalidRequest } from './parse-request.ts';

const dimension = z.int().min(1).max(10_000);

const callSchema = strictObject({
  /**
   * The program and its arguments.
   * @default the user's shell
   */
  command: commandSchema.optional(),
  /**
   * Environment variables that override the launch's.
   * @default {}
   */
  env: variablesSchema.optional(),
  /**
   * Runs the command in a terminal of this size.
   * @default no terminal
   */
  size: strictObject({ columns: dimension, rows: dimension }).optional(),
  /**
   * Attaches to the agent's terminal instead of starting a command.
   * @default false
   */
  attach: z.boolean().optional(),
});

/** The first line that a caller sends to the gateway, to run a command in a launch. */
export type CommandCall = z.infer<typeof callSchema>;

export const parseCommandCall = (input: unknown) => parse(callSchema, input, toInvalidRequest);
