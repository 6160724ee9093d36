// The many are nodes, or connections to NATS, in one process. The one has a process of its own.
import { withLab } from '../harness/lab.js'
import { comparison } from './comparison.js'
import { smallLoad } from './echo.js'

const MANY = 50
const mediumLoad = { payload: 'text', size: 16 * 1024, inFlight: MANY }

const out = {
  'fan-out': { label: 'one caller to 50 providers, 256 B x 64', load: smallLoad },
  'fan-out-medium': { label: 'one caller to 50 providers, 16 KB x 50', load: mediumLoad },
  'fan-all': { label: 'one caller to all 50 at once, 256 B x 4', load: { ...smallLoad, operation: 'all', inFlight: 4 } }
}
const into = {
  'fan-in': { label: '50 callers to one provider, 256 B x 64', load: smallLoad },
  'fan-in-medium': { label: '50 callers to one provider, 16 KB x 50', load: mediumLoad }
}

const suiteOf = (cases, settings) =>
  comparison(['reach', 'nats'], cases, { settingsFor: () => (role) => settings[role], share: 0.4 })

const directions = {
  out: suiteOf(out, { server: { copies: MANY }, client: { providers: MANY } }),
  in: suiteOf(into, { client: { copies: MANY, providers: 1 } })
}

export const fan = {
  ...suiteOf({ ...out, ...into }),

  /** Each direction has a lab of its own, so that the other's nodes are gone. */
  async measure(_lab, options) {
    const results = {}
    for (const [name, direction] of Object.entries(directions)) {
      const cases = direction.cases.filter((one) => options.cases.includes(one))
      const measure = (lab) => direction.measure(lab, { ...options, suite: `fan-${name}`, cases })
      if (cases.length > 0) Object.assign(results, await withLab(measure))
    }
    return results
  }
}
