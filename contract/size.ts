const UNITS = 'kmgt';

/** It has no `i` flag, which a JSON Schema's pattern would lose. */
export const SIZE = /^(?:0|\d{1,9}(?:\.\d{1,3})? ?(?:[kmgtKMGT][iI]?)?[bB])$/;

/** Converts a string that matches `SIZE`, such as `20GB` or `512 MiB`, to bytes. */
export function bytes(size: string): number {
  const [, unit, binary] = /([kmgt])(i?)b/i.exec(size) ?? [];
  const power = unit === undefined ? 0 : UNITS.indexOf(unit.toLowerCase()) + 1;
  return Math.round(parseFloat(size) * (binary ? 1024 : 1000) ** power);
}

/** A number of bytes for a message, such as `1.5GB`. */
export function formatSize(count: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(count, 1)) / 3), UNITS.length);
  return `${Number((count / 1000 ** power).toFixed(1))}${UNITS.charAt(power - 1).toUpperCase()}B`;
}
