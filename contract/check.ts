import * as z from 'zod';
import { dictionary, durationSchema, LIMITS, pathInWorkspace, text } from './fields.ts';
import { strictObject } from './object-schemas.ts';

export const checkSchema = strictObject({
  /**
   * A shell script that runs in the workspace after each turn of the agent, and passes by exiting with 0. It has no model
   * key, and the files that it changes are put back.
   * @default none, so only `outputSchemas` and a review file are checked
   */
  script: text.optional().describe('A shell script that runs after each turn, and passes by exiting with 0.'),
  /**
   * How many turns the agent has in all, from 1 to 20. After a failed check, the next turn gets the end of its output.
   * @default 1
   */
  attempts: z
    .int()
    .min(1, 'must be 1 or more.')
    .max(LIMITS.attempts)
    .optional()
    .describe('How many turns the agent has in all. Default: 1.'),
  /**
   * How long each run of the script may take. One that takes longer has failed.
   * @default `timeouts.setup`
   */
  timeout: durationSchema.optional().describe('The deadline of each run of the script. Default: timeouts.setup.'),
});

const jsonSchema = z
  .record(z.string(), z.unknown())
  .refine(
    (schema) => !isNestedDeeperThan(LIMITS.jsonDepth, schema),
    `is nested more than ${LIMITS.jsonDepth} levels deep.`,
  )
  .refine(
    (schema) => new TextEncoder().encode(JSON.stringify(schema)).length <= LIMITS.schemaBytes,
    `is over the limit of ${LIMITS.schemaBytes} bytes.`,
  );

export const outputSchemasSchema = dictionary(pathInWorkspace, jsonSchema, LIMITS.outputs);

export function isNestedDeeperThan(depth: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return depth === 0 || Object.values(value).some((inner) => isNestedDeeperThan(depth - 1, inner));
}
