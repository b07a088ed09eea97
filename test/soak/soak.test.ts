import t from 'tap'
import { DISRUPTIONS } from './disruptions.js'
import { SCENES } from './scenes.js'
import { soak } from './soak.js'

t.test("under every fault the books agree with the upstream's, and nothing is left behind", async (t) => {
  const { problems, faults, tokens, forwarded, calls } = await soak(t, { seed: 1, calls: 2000, rounds: 2 })
  t.strictSame(problems.slice(0, 20), [])
  t.strictSame(Object.keys(faults).sort(), Object.keys({ ...SCENES, ...DISRUPTIONS }).sort())
  // Most calls of a rush are meant to be refused.
  const ordinary = calls - faults['rush on a budget']
  t.ok(forwarded > ordinary * 0.8 && tokens.reported > 0 && tokens.approximated > 0, 'the calls got through')
})
