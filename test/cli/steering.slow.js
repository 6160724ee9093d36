import assert from 'node:assert/strict'
import { createNode } from 'agent-reach'
import { createInvite } from 'agent-reach/admin'
import { Sandbox } from './sandbox.js'

describe('reach: finding and steering', () => {
  let sandbox, provider

  before(async () => {
    sandbox = new Sandbox()
    const invite = await createInvite('billing', { home: sandbox.home })
    // Its first check ends before the network is up.
    provider = await createNode({ invite, home: sandbox.home, health: () => true })
    provider.provide('invoice.verify', { description: 'Checks an invoice' }, (input) => input)
    provider.provide('invoiceVerify', { ready: false }, () => {})
    provider.provide('order.cancel', { description: 'Cancels an order' }, (input) => input)
  })

  after(async () => {
    await provider?.close({ graceMs: 0 })
    await sandbox.remove()
  })

  it('calls by intent, drains, and finds with states and warnings', async () => {
    const [called, drained] = await Promise.all([
      sandbox.run(['call', '--intent', 'cancel my order', '7']),
      sandbox.run(['drain', 'billing', '--capability', 'invoice.verify', '--wait', '30s'])
    ])
    assert.deepEqual(called, { code: 0, stdout: '7\n', stderr: 'note: Using "order.cancel".\n' })
    assert.match(drained.stdout, RegExp(`billing +${provider.id} +1 +0 +draining`))
    const { stdout, stderr } = await sandbox.run(['find', 'check', 'invoices'])
    assert.match(
      stdout,
      /^SCORE.*\n1\.00 +invoice\.verify +billing \[draining] .*\n.*invoiceVerify +billing \[not-ready]\n$/
    )
    assert.match(stderr, /^warning: "invoice.verify" is also spelled "invoiceVerify"/)
  })
})
