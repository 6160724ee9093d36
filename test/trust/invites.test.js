import assert from 'node:assert/strict'
import fc from 'fast-check'
import { pack, sha256, unpack } from '../../dist/src/protocol/codec.js'
import { checkNotExpired, parseInvite } from '../../dist/src/trust/invites.js'
import { teamIdOf } from '../../dist/src/trust/team-key.js'
import { holds, junk, mutated } from '../protocol/arbitraries.js'
import { inviteText, teamKeyOf } from './members.js'

const PREFIX = 'reach1_'
const bodyOf = (text) => Buffer.from(text.slice(PREFIX.length), 'base64url').subarray(0, -4)
const withChecksum = (body) => PREFIX + Buffer.concat([body, sha256(body).subarray(0, 4)]).toString('base64url')
const refused = (text, message) => assert.throws(() => parseInvite(text), { code: 'INVALID_INVITE', message })

describe('an invite', () => {
  const text = inviteText('billing', { roles: ['operator'], expiresAt: 5000, bootstrap: ['/ip4/127.0.0.1/tcp/4001'] })

  it('holds its terms and its bootstrap addresses', () => {
    const { terms, bootstrap } = parseInvite(text)
    const team = teamIdOf(teamKeyOf('acme').publicKey)
    assert.deepEqual(terms, {
      ...terms,
      team,
      teamName: 'acme',
      agent: 'billing',
      roles: ['operator'],
      expiresAt: 5000
    })
    assert.deepEqual(bootstrap, ['/ip4/127.0.0.1/tcp/4001'])
  })

  it('survives being wrapped over lines', () => {
    assert.deepEqual(parseInvite(` ${text.replaceAll(/.{60}/g, '$&\r\n')}\n`).terms, parseInvite(text).terms)
  })

  it('is refused with what is wrong, and never quoted', () => {
    refused(' \n', /is empty/)
    refused('./invite.txt', /does not begin with/)
    refused(text.replace('reach1', 'reach2'), /later version/)
    holds([fc.integer({ min: PREFIX.length, max: text.length - 1 })], (length) => {
      refused(text.slice(0, length), /^The invite is cut short or mistyped\. [ -~]{0,90}$/)
    })
  })

  it('is refused with the key of another invite', () => {
    const { seed } = parseInvite(inviteText('intruder'))
    refused(withChecksum(pack({ ...unpack(bodyOf(text)), seed })), /not signed by its team/)
  })

  it('gives no other terms when it is altered, even with its checksum mended', () => {
    const { terms } = parseInvite(text)
    const altered = fc.oneof(junk, mutated(fc.constant(bodyOf(text)))).map(withChecksum)
    holds([fc.oneof(fc.string(), altered)], (given) => {
      let invite
      try {
        invite = parseInvite(given)
      } catch (error) {
        return assert.equal(error.code, 'INVALID_INVITE')
      }
      assert.deepEqual(invite.terms, terms)
    })
  })

  it('expires at its date', () => {
    checkNotExpired(parseInvite(text), 4999)
    assert.throws(() => checkNotExpired(parseInvite(text), 5000), {
      code: 'INVALID_INVITE',
      message: /expired at 1970/
    })
  })
})
