import { invalidRequest } from '../../contract/failure.ts';
import { quoted } from '../../contract/text.ts';

/** Commander's parser for a flag that may be repeated. */
export function collect(value: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), value];
}

/** Parses the values of a repeated NAME=value flag. */
export function parsePairs(
  field: string,
  given: string[] | undefined,
  form = 'NAME=value',
): Record<string, string> | undefined {
  const entries = given?.map((pair) => {
    const equalsIndex = pair.indexOf('=');
    if (equalsIndex <= 0) throw invalidRequest(field, `${quoted(pair)} is not of the form ${form}.`);
    return [pair.slice(0, equalsIndex), pair.slice(equalsIndex + 1)] as const;
  });
  return entries && Object.fromEntries(entries);
}

/** Drops the fields that are undefined. Returns undefined if no field is left. */
export function omitUndefined(fields: Record<string, unknown>): Record<string, unknown> | undefined {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
