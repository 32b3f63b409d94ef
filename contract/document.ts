import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import stripJsonComments from 'strip-json-comments';
import { isNode, isPair, isScalar, Lexer, parseDocument, visit, type Scalar } from 'yaml';
import { messageOf } from './failure.ts';
import { LIMITS } from './fields.ts';

const REF_FIELDS: unknown[] = ['branch', 'tag', 'commit', 'from', 'base', 'defaultBranch', 'expectSha'];

/**
 * Matches JSON. The YAML parser reads JSON too, but not the comments that editors allow in it, so those are removed
 * first.
 */
const COMMENTED_JSON = /^\s*(?:\{\s*"|\{?\s*\/[/*])/;

/**
 * Parses a YAML or JSON file that a person wrote. Numbers and booleans are returned as the text that was typed, so that
 * `branch: 1.10` does not become 1.1; the schema later converts the fields that are numbers. With `keepsTypes`, they
 * are returned as they are. For an invalid file, throws the error that `toError` returns.
 */
export function readDocument(
  bytes: Uint8Array,
  toError: (problem: string) => Error,
  { keepsTypes = false } = {},
): unknown {
  const text = decodeText(bytes, toError);
  const source = COMMENTED_JSON.test(text) ? stripJsonComments(text) : text;
  // Count the tokens first: a megabyte of tiny values would take hundreds of megabytes to parse.
  const tokens = new Lexer().lex(source);
  for (let count = 0; !tokens.next().done; count++) {
    if (count > LIMITS.fileTokens)
      throw toError(`is over the limit of ${LIMITS.fileTokens} values and punctuation marks.`);
  }
  const document = parseDocument(source, { merge: true });
  const [error] = [...document.errors, ...document.warnings];
  // Keep only the first line of the message. The other lines quote the file, which may contain a secret.
  if (error) throw toError(`is not valid YAML or JSON: ${error.message.replace(/:?\n.*/s, '')}.`);

  visit(keepsTypes ? null : document, {
    Pair(_, { key, value }, path) {
      // Keep the types in a profile's `pod`: only Kubernetes knows that schema, and it rejects a string where it
      // expects a number.
      const [top, ...between] = path.filter(isPair);
      // A JSON Schema has numbers and booleans of its own.
      if (String(key) === 'outputSchemas' && top === undefined) return visit.SKIP;
      if (String(key) === 'pod' && String(top?.key) === 'executors' && between.length === 1) {
        if (isNode(value)) visit(value, { Scalar: readOctal });
        return visit.SKIP;
      }
      // YAML reads `pr: #3527` as an empty value and a comment, which would silently launch the base branch. So take
      // the number from the comment.
      if (!isScalar(key) || !isScalar(value) || value.value !== null) return undefined;
      const comment = value.comment ?? '';
      if (key.value === 'pr') value.value = /^\d+\b|(?<=^\s+)\d+(?=\s*$)/.exec(comment)?.[0] ?? null;
      else if (REF_FIELDS.includes(key.value) && /^\S/.test(comment)) {
        throw toError(
          `has a "#" at the start of ${String(key.value)}, which YAML reads as a comment. Put the value in quotes.`,
        );
      }
      return undefined;
    },
    Scalar(position, scalar) {
      const isNumberOrBoolean = typeof scalar.value === 'number' || typeof scalar.value === 'boolean';
      if (isNumberOrBoolean || (scalar.value === null && position !== 'value')) scalar.value = scalar.source;
    },
  });
  try {
    return document.toJS();
  } catch (aliasError) {
    throw toError(`is not valid YAML: ${messageOf(aliasError)}.`);
  }
}

/** Reads a number with a leading zero as octal, as kubectl does. File modes are written that way. */
function readOctal(_: unknown, scalar: Scalar): void {
  if (typeof scalar.value === 'number' && /^0[0-7]+$/.test(scalar.source ?? ''))
    scalar.value = parseInt(scalar.source ?? '', 8);
}

/** Decodes a file as UTF-8, or as UTF-16 if it has a byte order mark, and converts its line endings to LF. */
export function decodeText(bytes: Uint8Array, toError: (problem: string) => Error): string {
  if (bytes.length > LIMITS.fileBytes) throw toError(`is over the limit of ${LIMITS.fileBytes} bytes.`);
  const text = legacyHookDecode(bytes, 'utf-8');
  if (/[\0\uFFFD]/.test(text)) throw toError('is not UTF-8, nor UTF-16 with a byte order mark. Save it as UTF-8.');
  return text.replace(/\r\n?/g, '\n');
}
