/**
 * Each trial's `attempt` is given a size just below its limit, and one well above. The figures are those of the docs,
 * and not the source's, so that the two are compared.
 */
import { bridgeTrials } from './bridges.js'
import { callTrials } from './calls.js'
import { httpTrials } from './http.js'
import { observingTrials } from './observing.js'
import { partnerTrials } from './partners.js'
import { policyTrials } from './policy.js'
import { programTrials } from './program.js'
import { relayTrials } from './relays.js'
import { teamTrials } from './teams.js'

export const trials = {
  ...callTrials,
  ...httpTrials,
  ...teamTrials,
  ...partnerTrials,
  ...relayTrials,
  ...policyTrials,
  ...observingTrials,
  ...programTrials,
  ...bridgeTrials
}
