/**
 * Each trial's `attempt` is given a size just below its limit, and one well above. The figures are those of the docs,
 * and not the source's, so that the two are compared.
 */
import { callTrials } from './calls.js'
import { httpTrials } from './http.js'
import { teamTrials } from './teams.js'

export const trials = { ...callTrials, ...httpTrials, ...teamTrials }
