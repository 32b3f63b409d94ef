/** Keeps the errors of floating-point sums out of a result. */
export function roundDollars(amount: number): number {
  return Number(amount.toFixed(9));
}
