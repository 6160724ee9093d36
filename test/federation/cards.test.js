import assert from 'node:assert/strict'
import fc from 'fast-check'
import { issueCard, parseCard } from '../../dist/src/federation/card.js'
import { mayDial, parseRange, withinRanges } from '../../dist/src/net/ranges.js'
import { inviteText, teamKeyOf } from '../trust/members.js'

const SEEDED = { seed: 7, numRuns: 100 }

describe('a card', () => {
  const content = { teamName: 'acme', addresses: ['/dns/acme.example/tcp/4001'] }
  const card = issueCard(teamKeyOf('acme'), content)
  const wrapped = (joint) => card.match(/.{1,60}/g).join(joint)

  it('reads the same however it was pasted', () => {
    const expected = parseCard(card)
    assert.deepEqual([expected.teamName, expected.addresses], [content.teamName, content.addresses])
    for (const pasted of [
      `\uFEFF${card}\r\n`,
      `Here is ours:\n\n> ${wrapped('\r\n> ')}\n\nRegards, Ada`,
      `\`\`\`\n${wrapped('\n    ')}\n\`\`\``,
      `“${wrapped('\u200B')}”.`,
      wrapped('=\r\n'),
      JSON.stringify({ card }),
      `${card}\n${card}`,
      `R${card.slice(1)}`
    ]) {
      assert.deepEqual(parseCard(pasted), expected, pasted)
    }
  })

  it('names what is wrong with it, and never quotes an invite', () => {
    const invite = inviteText('billing')
    for (const [text, fault] of [
      [' \n', /is empty/],
      ['hello', /does not begin/],
      [card.slice(0, -20), /cut short/],
      [card.replace('reachcard1', 'reachcard2'), /later version/],
      [`${card} ${issueCard(teamKeyOf('globex'), content)}`, /several cards/],
      [invite, /is an invite/],
      ['reachcard1'.repeat(30_000), /over the limit/]
    ]) {
      assert.throws(
        () => parseCard(text),
        ({ code, message }) =>
          code === 'INVALID_OPTION' && fault.test(message) && !message.includes(invite.slice(10, 30))
      )
    }
  })

  it('is refused with any letter changed', () => {
    const change = fc.tuple(fc.nat(card.length - 1), fc.constantFrom(...'abcxyz234567'))
    const check = ([at, letter]) => {
      fc.pre(card[at] !== letter)
      assert.throws(() => parseCard(card.slice(0, at) + letter + card.slice(at + 1)), { code: 'INVALID_OPTION' })
    }
    fc.assert(fc.property(change, check), SEEDED)
  })
})

describe("the guard on a partner's addresses", () => {
  const LOCAL = [
    ...[
      '0.0.0.0',
      '10.1.2.3',
      '100.64.0.1',
      '127.0.0.1',
      '127.255.0.9',
      '169.254.1.1',
      '172.31.255.255',
      '192.168.0.1'
    ],
    ...[
      '224.0.0.1',
      '255.255.255.255',
      '::',
      '::1',
      'fe80::1',
      'fd00::1',
      'ff02::1',
      '::ffff:127.0.0.1',
      '::ffff:a01:203'
    ],
    ...[
      '::127.0.0.1',
      '64:ff9b::a01:203',
      '2002:a01:203::1',
      '2001:0:1::1',
      '0177.0.0.1',
      '2130706433',
      'localhost',
      ''
    ]
  ]

  it('passes public addresses, and others only within a range', () => {
    assert.deepEqual(
      LOCAL.filter((ip) => mayDial(ip, [])),
      []
    )
    for (const ip of ['11.0.0.1', '172.32.0.1', '100.128.0.1', '2a00::1']) assert.ok(mayDial(ip, []), ip)
    const ranges = ['10.1.0.0/16', 'FD00::/8', ' 127.0.0.1 '].map(parseRange)
    const allowed = ['10.1.2.3', '127.0.0.1', 'fd00::1', '::ffff:127.0.0.1', '::ffff:a01:203']
    assert.deepEqual(
      LOCAL.filter((ip) => mayDial(ip, ranges)),
      allowed
    )
    for (const text of ['10.0.0.0/33', '10.0.0/8', 'localhost', '::/129', '10.0.0.0/'])
      assert.throws(() => parseRange(text), { code: 'INVALID_OPTION' })
  })

  it('agrees with arithmetic on every range of 10.0.0.0/8', () => {
    const dotted = (number) => [10, number >> 16, (number >> 8) & 255, number & 255].join('.')
    const check = (base, offset, free) => {
      const ip = (base + offset) % 2 ** 24
      assert.equal(mayDial(dotted(ip), [`${dotted(base)}/${32 - free}`]), ip >> free === base >> free)
    }
    fc.assert(fc.property(fc.nat(2 ** 24 - 1), fc.nat(2 ** 12), fc.nat(24), check), SEEDED)
  })

  it('judges a name by what it resolves to, and gives the addresses that it judged', async () => {
    const names = { mixed: ['127.0.0.1', '11.0.0.1', 'fd00::1'], inner: ['10.1.2.3'] }
    const vet = (hosts, ranges = []) =>
      withinRanges(
        hosts.map((host) => `/dns/${host}/tcp/1`),
        ranges,
        async (name) => names[name] ?? assert.fail()
      )
    assert.deepEqual(await vet(['mixed', 'inner', 'unknown']), ['/ip4/11.0.0.1/tcp/1'])
    assert.deepEqual(await vet(['inner'], ['10.0.0.0/8']), ['/ip4/10.1.2.3/tcp/1'])
    await assert.rejects(vet(['inner']), { reason: 'barred' })
    await assert.rejects(vet(['unknown']), { reason: 'silent' })
  })
})
