// The limits and the kinds of value that requests, options and configuration share.
import * as z from 'zod';
import { DURATION } from './duration.ts';
import { idProblem, MAX_ID_BYTES } from './id.ts';
import { branchNameProblem } from './refs.ts';
import { repoProblem } from './repo.ts';
import { SIZE } from './size.ts';
import { quoted } from './text.ts';

export const LIMITS = {
  requestBytes: 448 * 1024,
  fileBytes: 1024 * 1024,
  fileTokens: 50_000,
  text: 64 * 1024,
  prompt: 256 * 1024,
  name: 200,
  entries: 200,
  outputs: 20,
  outputBytes: 128 * 1024,
  allOutputBytes: 192 * 1024,
  listedFiles: 200,
  companions: 10,
  attempts: 20,
  mcpServers: 20,
  schemaBytes: 32 * 1024,
  jsonDepth: 64,
};

/** Adds a check to a string schema. `problemOf` returns the error message, or undefined for a valid value. */
function withCheck(schema: z.ZodString, problemOf: (value: string) => string | undefined) {
  return schema.superRefine((value, context) => {
    const message = problemOf(value);
    if (message !== undefined) context.addIssue({ code: 'custom', message });
  });
}

export function branchName(convert = (name: string) => name) {
  return withCheck(z.string().max(LIMITS.name), (name) => {
    const problem = branchNameProblem(convert(name));
    return problem && `${quoted(name)} is not a branch name: ${problem}.`;
  });
}

export const tagName = withCheck(z.string().max(LIMITS.name), (name) => {
  const problem = branchNameProblem(name);
  return problem && `${quoted(name)} is not a tag name: ${problem}.`;
});

export function dictionary<Value extends z.ZodType>(key: z.ZodString, value: Value, maxEntries = LIMITS.entries) {
  const isSmall = (entries: object) => Object.keys(entries).length <= maxEntries;
  return z.record(key, value).refine(isSmall, `has more than ${maxEntries} entries.`);
}

export function textUpTo(maxBytes: number) {
  return z
    .string()
    .max(maxBytes)
    .refine((value) => new TextEncoder().encode(value).length <= maxBytes, `is over the limit of ${maxBytes} bytes.`)
    .regex(/^[^\0]*$/, 'holds a NUL character.');
}

export const text = textUpTo(LIMITS.text);

export const durationSchema = z.string().regex(DURATION, 'must be a duration with a unit, such as 90s, 30m or 2h.');

export const sizeSchema = z.string().regex(SIZE, 'must be a size with a unit, such as 500MB or 20GB.');

export const idSchema = withCheck(z.string().max(MAX_ID_BYTES), idProblem);

export const variableName = z
  .string()
  .max(LIMITS.name)
  .regex(/^[A-Za-z_]\w*$/, 'is not a variable name: use letters, digits and "_".')
  .regex(
    /^(?!SLIPWAY_(?:ID|WORKSPACE|HEAD|BASE|RUN|WORKER|BRIDGE|AGENTCTL|LEASE|SHIMS|BASH_ENV|VALUE_.*)$)/,
    'is set by Slipway.',
  );

export const variablesSchema = dictionary(variableName, text);

export const repository = withCheck(z.string().max(2000), repoProblem);
export const COMMIT_ID = /^[\da-f]{7,64}$/;
export const commitId = z.string().regex(COMMIT_ID, 'must be a commit id of at least 7 hexadecimal digits.');

export const pathInWorkspace = z
  .string()
  .max(1000)
  .regex(/^(?!\/)(?!(?:.*\/)?\.\.(?:\/|$))[^\0]+$/, 'must be a path inside the workspace.');
