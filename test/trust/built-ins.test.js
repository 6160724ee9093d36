import assert from 'node:assert/strict'
import { Capabilities } from '../../dist/src/delivery/providing/capabilities.js'
import { startPartners } from '../federation/teams.js'

/** Each of these judges its caller itself, or tells only what any member can see in the catalog. */
const FOR_MEMBERS = /^reach\.(?:task\.|dead\.|partners\.(?:manifest|contacts)$|probe\.call$)/

describe('every operator action', () => {
  const names = new Set()
  let stage

  before(async () => {
    // Taken from the node itself, so that an action which is added later is tried too.
    const { provideBuiltIn } = Capabilities.prototype
    Capabilities.prototype.provideBuiltIn = function (name, ...rest) {
      if (name.startsWith('reach.')) names.add(name)
      return provideBuiltIn.call(this, name, ...rest)
    }
    stage = await startPartners(['verify']).finally(() => Object.assign(Capabilities.prototype, { provideBuiltIn }))
    assert.ok(names.has('reach.records.put') && names.has('reach.approvals.decide'))
  })

  it("is denied to a partner's operator, just as a name that does not exist", async () => {
    const link = await (await stage.globex.rogue('billing', { roles: ['operator'] })).link(stage.billing)
    const absent = await link.ask('absent', {})
    assert.equal(absent.body.code, 'DENIED')
    for (const name of names) assert.deepEqual(await link.ask(name, {}), absent, name)
  })

  it('is denied to a member without the role, but for those that are meant for members', async () => {
    const link = await (await stage.acme.rogue('intern')).link(stage.billing)
    for (const name of names) {
      const { body } = await link.ask(name, {})
      assert.equal(body.code !== 'DENIED', FOR_MEMBERS.test(name), name)
    }
  })
})
