import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import stripJsonComments from 'strip-json-comments';
import { isNode, isPair, isScalar, Lexer, parseDocument, visit, type Scalar } from 'yaml';
import { messageOf } from './failure.ts';
import { LIMITS } from './request.ts';

const NAMES: unknown[] = ['branch', 'base', 'defaultBranch', 'expectSha'];

/** YAML reads JSON, but not the comments that editors allow in it. */
const COMMENTED_JSON = /^\s*(?:\{\s*"|\{?\s*\/[/*])/;

/**
 * Reads a YAML or JSON file as a person saved it. Every scalar comes back as typed, so that `branch: 1.10` is not
 * 1.1; the schema then decides which are numbers. Throws what `refuse` makes of a problem.
 */
export function readDocument(bytes: Uint8Array, refuse: (problem: string) => Error): unknown {
  const text = decodeText(bytes, refuse);
  const source = COMMENTED_JSON.test(text) ? stripJsonComments(text) : text;
  // A megabyte of tiny values would take hundreds of megabytes to parse.
  const tokens = new Lexer().lex(source);
  for (let count = 0; !tokens.next().done; count++) {
    if (count > LIMITS.fileTokens) throw refuse(`is over the limit of ${LIMITS.fileTokens} values and signs.`);
  }
  const document = parseDocument(source, { merge: true });
  const [error] = [...document.errors, ...document.warnings];
  // The lines after the first quote the file, which may hold a secret.
  if (error) throw refuse(`is not valid YAML or JSON: ${error.message.replace(/:?\n.*/s, '')}.`);

  visit(document, {
    Pair(_, { key, value }, path) {
      // Kubernetes has the schema of a profile's `pod`, and takes no text for a number.
      const [top, ...between] = path.filter(isPair);
      if (String(key) === 'pod' && String(top?.key) === 'executors' && between.length === 1) {
        if (isNode(value)) visit(value, { Scalar: readOctal });
        return visit.SKIP;
      }
      // To YAML, `pr: #3527` is an empty value and a comment. Taken so, it would launch the base in silence.
      if (!isScalar(key) || !isScalar(value) || value.value !== null) return undefined;
      const comment = value.comment ?? '';
      if (key.value === 'pr') value.value = /^\d+\b|(?<=^\s+)\d+(?=\s*$)/.exec(comment)?.[0] ?? null;
      else if (NAMES.includes(key.value) && /^\S/.test(comment)) {
        throw refuse(
          `has a "#" at the start of ${String(key.value)}, which YAML reads as a comment. Put the value in quotes.`,
        );
      }
      return undefined;
    },
    Scalar(place, scalar) {
      const isWord = typeof scalar.value === 'number' || typeof scalar.value === 'boolean';
      if (isWord || (scalar.value === null && place !== 'value')) scalar.value = scalar.source;
    },
  });
  try {
    return document.toJS();
  } catch (aliasError) {
    throw refuse(`is not valid YAML: ${messageOf(aliasError)}.`);
  }
}

/** As kubectl does, for a file's mode. */
function readOctal(_: unknown, scalar: Scalar): void {
  if (typeof scalar.value === 'number' && /^0[0-7]+$/.test(scalar.source ?? ''))
    scalar.value = parseInt(scalar.source ?? '', 8);
}

/** The text of a file as a person saved it, with Unix line endings. */
export function decodeText(bytes: Uint8Array, refuse: (problem: string) => Error): string {
  if (bytes.length > LIMITS.fileBytes) throw refuse(`is over the limit of ${LIMITS.fileBytes} bytes.`);
  const text = legacyHookDecode(bytes, 'utf-8');
  if (/[\0\uFFFD]/.test(text)) throw refuse('is not UTF-8, nor UTF-16 with a byte order mark. Save it as UTF-8.');
  return text.replace(/\r\n?/g, '\n');
}
