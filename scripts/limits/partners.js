import { join } from 'node:path'
import { addPartner, administer, createCard, createTeam, grant } from 'agent-reach/admin'
import { parseCard } from '../../dist/src/federation/card.js'
import * as changes from '../../dist/src/federation/partner-admin.js'
import { ANSWER, PIECE } from '../../dist/src/protocol/envelopes.js'
import { linkOver, tap } from '../../test/federation/teams.js'
import { eventually } from '../../test/helpers/real-team.js'
import { HiddenTeam } from '../../test/relay/hidden-team.js'
import {
  admitted,
  all,
  held,
  holding,
  inTurn,
  KiB,
  MiB,
  nearly,
  plateau,
  refusalOf,
  refused,
  step,
  times
} from './parts.js'

const allow = ['127.0.0.1/32']

/** The team `globex`, which may call `hold` as `acme/hold`. */
async function partnerOf({ team: { home }, provider }) {
  const globex = await HiddenTeam.named('globex')
  await addPartner('globex', await createCard({ home: globex.home }), { home })
  await addPartner('acme', await createCard({ home, addresses: provider.addresses }), { home: globex.home, allow })
  await grant('globex', { capabilities: ['hold'] }, { home })
  return globex
}

/** Makes `size` pieces of work for `hold`, from two nodes of the partner, since each has limits of its own. */
async function crowd(size, nodes, options, begin) {
  const globex = await partnerOf(nodes)
  const shops = await all(2, () => globex.create({ name: 'shop' }))
  const hold = await holding({ ...nodes, caller: shops[0] }, options, 'acme/hold')
  return [hold, all(size, (index) => begin(shops[index % 2]))]
}

/** Gives a way to make nodes of the partner that are only a network, and so keep to no limit of their own. */
async function bareMaker(nodes) {
  const globex = await partnerOf(nodes)
  const { id, addresses, team } = nodes.provider
  const target = { id, addresses, partner: { team: team.id, ranges: allow } }
  return async () => {
    const network = await globex.network(await globex.rogue('bare', { instances: 2000 }))
    const open = async () => tap(await network.open(target, 'link'))
    return { open, link: async () => linkOver(undefined, await open(), 1), stop: () => network.stop() }
  }
}

async function bareNodes(count, nodes) {
  const [make, made] = [await bareMaker(nodes), []]
  await inTurn(count, async () => made.push(await make()))
  return made
}

const bareLinks = async (count, nodes) => Promise.all((await bareNodes(count, nodes)).map(({ link }) => link()))
const stayOpen = (ends) => plateau(() => ends.filter(({ isClosed }) => !isClosed).length)

const isBusy = ({ code, message }, limit) => code === 'BUSY' && limit.test(message)

const granting = (kind) => async (size, nodes) => {
  await partnerOf(nodes)
  const names = times(size, (index) => `name${index}`).with(0, 'hold')
  await step(() => grant('globex', { [kind]: names }, { home: nodes.team.home }))
}

export const partnerTrials = {
  'partners: teams': refused([64, 200], 'TOO_LARGE', /64 partners/, (size, { team }) =>
    administer({ home: team.home }, (admin) =>
      inTurn(size, async (index) => {
        const [name, home] = [`other${index}`, join(team.folder, 'others')]
        await createTeam(name, { home })
        await admin.publish(changes.addPartner(admin, name, parseCard(await createCard({ home, team: name })), []))
      })
    )
  ),
  'partners: granted capabilities': refused([256, 10_000], 'TOO_LARGE', /256 capabilities/, granting('capabilities')),
  'partners: granted events': refused([256, 10_000], 'TOO_LARGE', /256 events/, granting('events')),
  'partners: accepted ranges': refused([16, 250], 'INVALID_OPTION', /allow.*16/, async (size, { team }) => {
    const card = await createCard({ home: (await HiddenTeam.named('globex')).home })
    await addPartner('globex', card, { home: team.home, allow: times(size, (index) => `127.0.${index}.0/24`) })
  }),
  'partners: connections': held([500, 700], 512, async (size, nodes) => {
    const ends = []
    // One that is turned away at once never gets as far as a channel.
    for (const { open } of await bareNodes(size, nodes)) ends.push(await step(open).catch(() => ({ isClosed: true })))
    return stayOpen(ends)
  }),
  'partners: channels': held([1024, 2048], 1024, async (size, nodes) => {
    const openers = await bareNodes(size / 32, nodes)
    const ends = []
    await inTurn(32, async () => ends.push(...(await all(openers.length, (index) => openers[index].open()))))
    return stayOpen(ends)
  }),
  // Each leaves without confirming its answer, so it cannot be forgotten.
  'partners: remembered callers': held([1024, 1280], 1024, async (size, nodes) => {
    nodes.provider.provide('hold', () => 1)
    const make = await bareMaker(nodes)
    async function visit() {
      const bare = await make()
      const link = await bare.link()
      link.request('hold', 0, { timeLeftMs: 600_000 })
      const isAnswered = () => link.frames().some(({ kind }) => kind === ANSWER)
      await eventually(() => link.isClosed || isAnswered())
      await bare.stop()
      if (!isAnswered()) throw refusalOf('closed', 'The provider closed the link.')
    }
    return admitted(size, 16, visit, ({ code }) => code === 'closed')
  }),
  'partners: calls that are running': held([4096, 8192], 4096, async (size, nodes) => {
    const [hold, calls] = await crowd(size, nodes, { concurrency: 20_000 }, (shop) => shop.call('acme/hold'))
    return hold.release(calls)
  }),
  'partners: places in a queue': held([512, 2000], 512, async (size, nodes) => {
    let queued = 0
    nodes.provider.observe(({ type, capability }) => (queued += type === 'job.queued' && capability === 'hold'))
    const [hold, tasks] = await crowd(size + 1, nodes, { concurrency: 1 }, async (shop) => {
      const task = await shop.send('acme/hold')
      await task.accepted()
      await task.result()
    })
    return hold.release(tasks, () => queued)
  }),
  'partners: unconfirmed answers': held([16_384, 32_768], 16_384, async (size, nodes) => {
    const links = await bareLinks(8, nodes)
    nodes.provider.provide('hold', { concurrency: 1024 }, () => 1)
    const answers = () => links.flatMap((link) => link.frames()).filter(({ kind }) => kind === ANSWER)
    await inTurn(size / 512, async (round) => {
      times(512, (index) => links[index % links.length].request('hold'))
      await eventually(() => answers().length === 512 * (round + 1))
    })
    return answers().filter(({ body }) => !isBusy(body, /16384 open calls and unconfirmed/)).length
  }),
  'partners: inputs held, in MiB': held([128, 512], 128, async (size, nodes) => {
    const input = nearly(8)
    const [hold, calls] = await crowd(size / 8, nodes, {}, (shop) => shop.call('acme/hold', input))
    return 8 * (await hold.release(calls))
  }),
  'partners: results not taken, in MiB': held([128, 256], 128 + 1, async (size, nodes) => {
    const links = await bareLinks(8, nodes)
    let runs = 0
    nodes.provider.provide('hold', () => (runs++, nearly(1)))
    const isRefusal = ({ kind, body }) => kind === ANSWER && isBusy(body, /128 MiB of results/)
    const refusals = () => links.flatMap((link) => link.frames()).filter(isRefusal).length
    await inTurn(size, (index) => {
      links[index % links.length].request('hold')
      return eventually(() => runs + refusals() > index)
    })
    return runs
  }),
  'partners: inputs still arriving, in MiB': held([128, 1024], 128, async (size, nodes) => {
    const links = await bareLinks(size / 16, nodes)
    for (const link of links) link.send({ kind: PIECE, totalBytes: 16 * MiB, offset: 0, bytes: new Uint8Array(KiB) })
    return 16 * (await stayOpen(links))
  }),
  'partners: a store of 64 MiB, in MiB': refused([31, 64], 'STORE_FULL', /store is 50% full/, async (size, nodes) => {
    const small = await nodes.team.create({ name: 'small', maxStoredBytes: 64 * MiB })
    small.provide('hold', () => nearly(1))
    const shop = await (await partnerOf(nodes)).create({ name: 'shop' })
    const call = (node, name, key) => node.call(name, 0, { key, waitForProvider: true })
    await inTurn(size, (index) => call(shop, 'acme/hold', String(index))).finally(() =>
      call(nodes.caller, 'hold', 'own')
    )
  })
}
