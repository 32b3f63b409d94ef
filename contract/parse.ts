import * as z from 'zod';
import { spellingHint } from './spelling.ts';
import { shorten } from './text.ts';

export interface Problem {
  field: string;
  problem: string;
  hint?: string;
}

const BOOLEANS: Record<string, boolean> = { true: true, yes: true, on: true, false: false, no: false, off: false };

const UNITS: Record<string, string> = { string: ' characters', array: ' entries' };

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  boolean: 'true or false',
  number: 'a number',
  int: 'a whole number',
  array: 'a list',
  object: 'a mapping of names to values',
  record: 'a mapping of names to values',
};

/**
 * Validates input that a person wrote against a schema. Throws the error that `toError` returns for the first problem.
 */
export function parse<T>(schema: z.ZodType<T>, input: unknown, toError: (problem: Problem) => Error): T {
  const parsed = schema.safeParse(coerce(schema, input) ?? {}, { error: issueMessage });
  if (parsed.success) return parsed.data;
  // Report an unknown field first: a misspelt field also makes the real one missing, and the misspelling is the cause.
  const { issues } = parsed.error;
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0];
  throw issue ? toError(toProblem(schema, issue)) : parsed.error;
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function isBlank(value: unknown): boolean {
  return value === undefined || value === null || (typeof value === 'string' && value.trim() === '');
}

/** Converts each scalar to the type of its field, because files and flags provide only text. Drops empty fields. */
function coerce(schema: z.core.$ZodType, value: unknown): unknown {
  const fieldType = unwrap(schema, value);
  if (fieldType instanceof z.ZodObject && isMapping(value)) {
    const fields = Object.entries(value).map(([key, field]) => {
      const fieldSchema = fieldOf(fieldType, key);
      if (!fieldSchema) return [key, field] as const;
      return [key, isBlank(field) ? undefined : coerce(fieldSchema, field)] as const;
    });
    return Object.fromEntries(fields.filter(([, field]) => field !== undefined));
  }
  if (fieldType instanceof z.ZodRecord && isMapping(value)) {
    const entries = Object.entries(value).filter(([, entry]) => entry !== undefined);
    return Object.fromEntries(entries.map(([key, entry]) => [key, coerce(fieldType.valueType, entry ?? '')]));
  }
  if (fieldType instanceof z.ZodArray && Array.isArray(value))
    return value.map((item) => coerce(fieldType.element, item));
  if (fieldType instanceof z.ZodString && (typeof value === 'number' || typeof value === 'boolean'))
    return String(value);
  if (typeof value !== 'string') return value;
  if (fieldType instanceof z.ZodBoolean) return BOOLEANS[value.trim().toLowerCase()] ?? value;
  if (fieldType instanceof z.ZodNumber && /^\s*-?(?:\d+|\d*\.\d+)\s*$/.test(value)) return Number(value);
  return value;
}

/**
 * Removes the optional and default wrappers from a schema. For a discriminated union, returns the member that matches
 * `value.type`.
 */
function unwrap(schema: z.core.$ZodType, value?: unknown): z.core.$ZodType {
  if (schema instanceof z.ZodDiscriminatedUnion && isMapping(value)) {
    const isChosen = (option: z.core.$ZodType) => z.safeParse(shapeOf(option).type ?? z.never(), value.type).success;
    return schema.options.find(isChosen) ?? schema;
  }
  const isWrapper =
    schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault;
  return isWrapper ? unwrap(schema.unwrap()) : schema;
}

function fieldOf(schema: z.core.$ZodType | undefined, key: PropertyKey): z.core.$ZodType | undefined {
  const inner = schema && unwrap(schema);
  if (inner instanceof z.ZodArray) return inner.element;
  if (inner instanceof z.ZodRecord) return inner.valueType;
  const shape = shapeOf(schema);
  return Object.hasOwn(shape, key) ? shape[String(key)] : undefined;
}

function shapeOf(schema: z.core.$ZodType | undefined): Record<string, z.core.$ZodType> {
  const inner = schema && unwrap(schema);
  if (inner instanceof z.ZodDiscriminatedUnion)
    return Object.fromEntries(inner.options.flatMap((option) => Object.entries(shapeOf(option))));
  return inner instanceof z.ZodObject ? inner.shape : {};
}

function issueMessage(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'invalid_type':
      return issue.input === undefined ? 'is required.' : `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}.`;
    case 'invalid_value': {
      const known = issue.values.map(String);
      const hint = typeof issue.input === 'string' ? spellingHint(issue.input, known) : '';
      return `must be one of ${known.join(', ')}. ${hint.startsWith('Did') ? hint : ''}`.trim();
    }
    case 'too_big': {
      const unit = UNITS[issue.origin] ?? '';
      return `is over the limit of ${issue.maximum}${unit}.`;
    }
    default:
      return undefined;
  }
}

function toProblem(schema: z.ZodType, issue: z.core.$ZodIssue): Problem {
  const name = (path: PropertyKey[]) => path.map((key) => shorten(String(key), 60)).join('.');
  if (issue.code === 'unrecognized_keys') {
    const [key = ''] = issue.keys;
    const known = Object.keys(shapeOf(issue.path.reduce<z.core.$ZodType | undefined>(fieldOf, schema)));
    return {
      field: name([...issue.path, key]),
      problem: 'is not a field.',
      hint: spellingHint(
        key,
        known.filter((field) => field !== key),
      ),
    };
  }
  const cause = issue.code === 'invalid_key' ? issue.issues[0] : undefined;
  return { field: name(issue.path), problem: (cause ?? issue).message };
}
