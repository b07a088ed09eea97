function spreadOf(values) {
  const sorted = values.toSorted((a, b) => a - b)
  const middle = (sorted.length - 1) / 2
  const median = (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2
  return { median, min: sorted[0], max: sorted.at(-1) }
}

/** Ratios are taken round by round, so that a slow spell of the machine weighs on both sides. */
export function summarise(row, { name, unit, against, goal }, samples) {
  const labels = { row, case: name, unit, against, goal }
  if (!samples) return { ...labels, verdict: 'failed' }
  const net = (side) => samples.map((sample) => sample[side] - (sample.baseline ?? 0))
  const [ours, theirs] = [net('us'), 'peer' in samples[0] ? net('peer') : undefined]
  const us = spreadOf(ours)
  // Noise can put a peer below the baseline. Such a round must not count in our favour.
  const ratio = theirs && spreadOf(ours.map((value, i) => (theirs[i] > 0 ? value / theirs[i] : Infinity)))
  const { median } = ratio ?? us
  const isMet = median >= (goal?.atLeast ?? -Infinity) && median <= (goal?.atMost ?? Infinity)
  const verdict = goal && (isMet ? 'met' : 'short')
  return { ...labels, us, peer: theirs && spreadOf(theirs), ratio, verdict, samples }
}

const figure = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 }).format

function cellsOf({ row, case: name, unit, against, goal, us, peer, ratio, verdict }) {
  const spread = ratio ?? us
  const bound = goal && (goal.atLeast === undefined ? `at most ${goal.atMost}` : `at least ${goal.atLeast}`)
  return [
    row,
    name,
    us && `${figure(us.median)} ${unit}`,
    peer && figure(peer.median),
    against,
    ratio && `${figure(ratio.median)}x`,
    spread && `${figure(spread.min)} to ${figure(spread.max)}`,
    bound && `${bound}${ratio ? 'x' : ` ${unit}`}`,
    verdict
  ].map((cell) => cell ?? '')
}

/** A Markdown table. */
export function formatTable(results) {
  const header = ['Row', 'Case', 'Us', 'Peer', 'Against', 'Us / peer', 'Spread', 'Goal', 'Result']
  const body = results.map(cellsOf)
  const widths = header.map((title, i) => Math.max(title.length, ...body.map((cells) => cells[i].length)))
  return [header, widths.map((width) => '-'.repeat(width)), ...body]
    .map((cells) => `| ${cells.map((cell, i) => cell.padEnd(widths[i])).join(' | ')} |`)
    .join('\n')
}
