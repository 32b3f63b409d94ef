import { runInNewContext } from 'node:vm';
import type { ErrorObject } from 'ajv';
import { isNestedDeeperThan } from '../../contract/check.ts';
import { invalidRequest, messageOf } from '../../contract/failure.ts';
import { LIMITS } from '../../contract/fields.ts';
import { mask } from '../../contract/mask.ts';
import type { LaunchRequest } from '../../contract/request.ts';
import { firstFew, shorten } from '../../contract/text.ts';

/** Both run on the worker's main thread, where a pattern that backtracks without end would hold up every launch. */
const [COMPILE_TIMEOUT_MS, VALIDATE_TIMEOUT_MS] = [3000, 1000];

/** As JSON Schema says, unknown keywords and `format` are only annotations. */
const AJV_OPTIONS = { allErrors: true, strict: false, validateFormats: false, logger: false } as const;

type Schema = Record<string, unknown>;

/** Throws `INVALID_REQUEST` for a schema that cannot be used, before any agent has worked for it. */
export async function requireValidSchemas({ outputSchemas = {} }: LaunchRequest): Promise<void> {
  for (const [path, schema] of Object.entries(outputSchemas)) {
    await compile(schema).catch((error: unknown) => {
      const hint = 'Slipway reads JSON Schema 2020-12 and draft 7, and fetches no `$ref` from elsewhere.';
      throw invalidRequest(
        `outputSchemas.${shorten(path, 60)}`,
        `is not a usable JSON Schema: ${shorten(messageOf(error), 500)}.`,
        hint,
      );
    });
  }
}

/** Parses a file that the agent wrote, and validates it. Throws an error whose message follows the file's name. */
export async function parseJsonFile(text: string, schema: Schema, secrets: string[]): Promise<unknown> {
  // An escape in the file may have hidden a secret from the masking of its text.
  const maskStrings = (_: string, value: unknown) => (typeof value === 'string' ? mask(value, secrets) : value);
  let value: unknown;
  try {
    value = JSON.parse(text, maskStrings);
  } catch (error) {
    throw new Error(`is not JSON: ${shorten(messageOf(error), 300)}`, { cause: error });
  }
  if (isNestedDeeperThan(LIMITS.jsonDepth, value))
    throw new Error(`is nested more than ${LIMITS.jsonDepth} levels deep`);
  const validate = await compile(schema);
  let isValid;
  try {
    isValid = within(VALIDATE_TIMEOUT_MS, () => validate(value));
  } catch (error) {
    throw new Error(`could not be validated within ${VALIDATE_TIMEOUT_MS} ms`, { cause: error });
  }
  if (isValid) return value;
  throw new Error(`does not match its schema: ${firstFew((validate.errors ?? []).map(describeError))}`);
}

async function compile(schema: Schema) {
  if (schema.$async) throw new Error('it has `$async`');
  // Imported lazily, since most workers never need it.
  const ajv = /draft-07/.test(String(schema.$schema))
    ? new (await import('ajv')).Ajv(AJV_OPTIONS)
    : new (await import('ajv/dist/2020.js')).Ajv2020(AJV_OPTIONS);
  return within(COMPILE_TIMEOUT_MS, () => ajv.compile(schema));
}

/** The `vm` module serves only for its timeout, which also ends a regular expression. */
function within<T>(timeout: number, work: () => T): T {
  return runInNewContext('work()', { work }, { timeout }) as T;
}

function describeError({ instancePath, message = '', params }: ErrorObject): string {
  const detail: unknown = params.additionalProperty ?? params.allowedValues;
  return [instancePath || 'the value', message, ...(detail === undefined ? [] : [JSON.stringify(detail)])].join(' ');
}
