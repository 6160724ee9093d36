import { median } from 'simple-statistics'
import { administer, applyPolicy } from '../../../dist/src/admin.js'
import { CURRENT_POLICY, POLICY } from '../../../dist/src/policy/schema.js'
import { smallLoad } from './echo.js'
import { atMost, figure, table, verdict } from './format.js'

const RULES = 1000
/** The difference is far smaller than the noise between rounds, so this takes more of them, and shorter ones. */
const SPLIT = 3

/** Only the last names the call. Half of the others name its capability, and half its caller. */
const rules = [
  ...Array.from({ length: RULES - 1 }, (_, index) =>
    index % 2
      ? { deny: 'echo', agents: `agent-${index}`, roles: `role-${index}` }
      : { deny: `other-${index}.*`, agents: 'client' }
  ),
  { allow: 'echo', agents: 'client' }
]

export const policy = {
  async measure(lab, { rounds, seconds }) {
    const { client } = await lab.pair('reach')
    const where = { home: lab.env.REACH_HOME }
    const drive = async (length) => (await client.ask('drive', { ...smallLoad, seconds: length })).perSecond
    const changes = {
      without: () => administer(where, (admin) => admin.set(POLICY, CURRENT_POLICY, null)),
      with: () => applyPolicy({ default: 'deny', rules }, where)
    }
    async function rateOf(side) {
      const { confirmed } = await changes[side]()
      if (confirmed < 2) throw new Error(`Only ${confirmed} of the 2 nodes took the change of policy.`)
      await drive(seconds / SPLIT / 2)
      return drive(seconds / SPLIT)
    }

    await drive(seconds)
    const pairs = []
    for (let round = 0; round < SPLIT * rounds; round++) {
      const pair = {}
      for (const side of round % 2 ? ['with', 'without'] : ['without', 'with']) pair[side] = await rateOf(side)
      pairs.push(pair)
    }
    const costPercent = 100 * (1 - median(pairs.map((pair) => pair.with / pair.without)))
    return { rules: RULES, pairs, costPercent, must: atMost(costPercent, 5, '%') }
  },

  render({ rules: count, pairs, costPercent, must }) {
    const rate = (side) => `${figure(median(pairs.map((pair) => pair[side])))}/s`
    return table(
      ['case', 'no policy', `${figure(count)} rules`, `cost, median of ${pairs.length} pairs`, 'must reach'],
      [['256 B x 64', rate('without'), rate('with'), `${costPercent.toFixed(1)}%`, verdict(must)]]
    )
  }
}
