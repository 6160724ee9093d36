import { SeededRandom } from '../../dist/src/testing/seeded-random.js'
import { createIdentity } from '../../dist/src/trust/credentials.js'
import { issueInvite, parseInvite } from '../../dist/src/trust/invites.js'
import { SigningKey } from '../../dist/src/trust/keys.js'

export const FAR_FUTURE = Date.UTC(2200, 0)

const seedOf = (label) => new SeededRandom(label).bytes(32)

export const teamKeyOf = (team) => new SigningKey(seedOf(`team ${team}`))

export function inviteText(agent, { team = 'acme', roles = [], expiresAt = FAR_FUTURE, bootstrap = [], limits } = {}) {
  const request = { teamName: team, agent, roles, expiresAt, bootstrap, limits }
  return issueInvite(teamKeyOf(team), request, new SeededRandom(`invite ${agent}`))
}

/** The same name gives the same keys. */
export function member(agent, terms) {
  const seed = seedOf(`node ${agent}`)
  return { ...createIdentity(parseInvite(inviteText(agent, terms)), seed), seed }
}
