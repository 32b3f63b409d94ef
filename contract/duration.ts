const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export const DURATION = /^(?:0|(?:\d{1,9}(?:\.\d{1,3})?(?:ms|s|m|h|d))+)$/;

/** Converts a string that matches `DURATION`, such as `90s` or `1h30m`, to milliseconds. */
export function milliseconds(duration: string): number {
  let total = 0;
  for (const [, amount, unit = ''] of duration.matchAll(/([\d.]+)(ms|s|m|h|d)/g)) {
    total += Number(amount) * (UNITS[unit] ?? 0);
  }
  return Math.round(total);
}
