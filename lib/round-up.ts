/** Well above the error of a few multiplications, and well below any real fraction of a token. */
const RELATIVE_ERROR = 1e-14

/** Rounds up to a safe integer without floating-point excess: 100 × 0.07 is 7, not 8. */
export function roundUp(amount: number): number {
  const nearest = Math.round(amount)
  const rounded = amount - nearest > amount * RELATIVE_ERROR ? nearest + 1 : nearest
  return rounded < Number.MAX_SAFE_INTEGER ? rounded : Number.MAX_SAFE_INTEGER
}
