import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { createInvite } from 'agent-reach/admin'
import Ajv from 'ajv'
import fc from 'fast-check'
import { parse, parseAllDocuments, stringify } from 'yaml'
import { loadConfig } from '../../dist/node/config/load.js'
import { VARIABLE_NAMES } from '../../dist/node/config/overrides.js'
import { configSchema, jsonSchema } from '../../dist/node/config/schema.js'
import { Sandbox } from './sandbox.js'

const TOKEN = 'a-token-of-some-length'
const SAMPLE = `name: billing
bootstrap: [127.0.0.1:4001, 127.0.0.1:4002]
grace: 30s
weight: 2
maxStoredBytes: 2GiB
tags:
  region: 华东
http:
  listen: 127.0.0.1:7780
capabilities:
  invoice.verify:
    command: [cat]
    timeout: 5m
`

describe('reach.yaml', () => {
  let sandbox, invite
  before(async () => {
    sandbox = new Sandbox()
    invite = await createInvite('billing', { home: sandbox.home })
  })
  after(() => sandbox.remove())

  const load = (text, flags = {}, env = {}) =>
    loadConfig({ config: sandbox.write('a/r.yaml', text), ...flags }, { env })
  const settingsOf = async (...given) => (await load(...given)).settings
  const check = (text, args = [], env = {}) => {
    sandbox.write('r.yaml', text)
    return sandbox.runHere(['config', 'check', 'r.yaml', ...args], { env })
  }

  it('reads units, and gives the same settings however the file was saved', async () => {
    const clean = await settingsOf(SAMPLE)
    assert.deepEqual([clean.grace, clean.maxStoredBytes], [30_000, 2 ** 31])
    assert.equal(clean.capabilities['invoice.verify'].options.timeoutMs, 300_000)
    const forms = [SAMPLE, `---\n# Ours\n${SAMPLE}\n\n`, JSON.stringify(parse(SAMPLE), undefined, '\t')]
    forms.push(
      stringify(parse(SAMPLE), { indent: 4, defaultStringType: 'QUOTE_DOUBLE' }),
      SAMPLE.replace(' 2\n', ' "2"\n')
    )
    for (const form of forms) {
      for (const text of [
        form,
        `\uFEFF${form}`,
        form.replaceAll('\n', '\r\n'),
        form.replaceAll('\n', '\r'),
        form.replaceAll('\n', ' \r\n').trimEnd()
      ]) {
        assert.deepEqual(await settingsOf(text), clean, text)
      }
    }
  })

  it('keeps text that YAML takes for something else as it was spelt', async () => {
    const { tags, name, requireInvite } = await settingsOf('name: 007\nrequireInvite: no\ntags: {v: 1.10, gpu: true}')
    assert.deepEqual(
      { tags, name, requireInvite },
      { tags: { v: '1.10', gpu: 'true' }, name: '007', requireInvite: false }
    )
  })

  it('takes a file or a section that is all comments', async () => {
    assert.equal((await settingsOf('# name: billing\n')).grace, 10_000)
    assert.deepEqual((await settingsOf('tags:\n  # a: b\ncapabilities:\n')).capabilities, {})
  })

  it('lays variables over the file, and flags over both', async () => {
    const env = { REACH_GRACE: '1m', REACH_WEIGHT: '3', REACH_TAGS: 'a=1, b=2', REACH_NAME: '', REACH_TOKEN: TOKEN }
    env.REACH_BOOTSTRAP = '127.0.0.1:1, 127.0.0.1:2'
    const { name, grace, weight, tags, bootstrap, http } = await settingsOf(SAMPLE, { weight: '4', tag: ['b=3'] }, env)
    assert.deepEqual(
      { name, grace, weight, tags, bootstrap, http: [http.listen, http.token] },
      {
        ...{ name: 'billing', grace: 60_000, weight: 4, tags: { region: '华东', a: '1', b: '3' } },
        ...{ bootstrap: ['127.0.0.1:1', '127.0.0.1:2'], http: ['127.0.0.1:7780', TOKEN] }
      }
    )
  })

  it("replaces a lower layer's secret in either form", async () => {
    const fromVariable = await settingsOf('inviteFile: x', {}, { REACH_INVITE: `${invite}\n` })
    assert.deepEqual([fromVariable.invite, fromVariable.inviteFile], [invite, undefined])
    assert.equal((await settingsOf('', { inviteFile: 'x' }, { REACH_INVITE: '' })).invite, undefined)
  })

  it("finds the file's paths from its folder, and a flag's from the current one", async () => {
    const { dir, inviteFile, http } = await settingsOf('dir: data\nhttp: {tokenFile: ~/t}', { inviteFile: 'i' })
    assert.deepEqual(
      [dir, inviteFile, http.tokenFile],
      [join(sandbox.folder, 'a/data'), join(process.cwd(), 'i'), join(homedir(), 't')]
    )
  })

  it('serves HTTP when asked to, and not for a token alone', async () => {
    const serves = async (...given) => (await load(...given)).servesHttp
    const asked = [await serves('http:'), await serves('http: 7780'), await serves('', {}, { REACH_HTTP: '7780' })]
    assert.deepEqual(asked, [true, true, true])
    assert.equal(await serves('', {}, { REACH_TOKEN: TOKEN }), false)
    assert.equal((await settingsOf('http: 7781', { health: '7782' })).http.listen, 7781)
  })

  it('names the likely key for any slip of one letter', async () => {
    const keys = Object.keys(configSchema.shape).filter((key) => key.length > 5 && key !== '$schema')
    const slip = fc.asyncProperty(
      fc.constantFrom(...keys),
      fc.nat(),
      fc.boolean(),
      fc.nat(5),
      async (key, at, drops, blank) => {
        const index = at % key.length
        const wrong = key.slice(0, index) + (drops ? '' : 'x') + key.slice(index + 1)
        fc.pre(!Object.hasOwn(configSchema.shape, wrong))
        const message = new RegExp(`r.yaml:${blank + 1}:1: There is no key "${wrong}". Did you mean "${key}"\\?$`)
        await assert.rejects(load(`${'\r\n'.repeat(blank)}${wrong}: 1`), { message })
      }
    )
    await fc.assert(slip, { seed: 6, numRuns: 60 })
  })

  const faults = [
    ['a token that was never filled in', 'http:\n  token: ${SIDECAR_API_TOKEN}', /r.yaml:2:3: .*not a placeholder/],
    ['a nested misspelling', 'http:\n  token_file: x', /r.yaml:2:3: .* in http. Did you mean "tokenFile"/],
    ["the library's name for a key", 'capabilities:\n  a:\n    timeoutMs: 5', /r.yaml:3:5: .* mean "timeout"/],
    ['a duration with no unit', '\ngrace: 30', /r.yaml:2:1: grace: expected a number and a unit/],
    ['a wrong address', 'bootstrap:\n  - 127.0.0.1:1\n  - seed', /r.yaml:3:5: bootstrap\[1\]: .* not host:port/],
    ['a repeated key', 'name: a\nname: b', /r.yaml:2:1: This key is given twice/],
    ['a tab', 'tags:\n\ta: b', /r.yaml:2:1: Indent with spaces/],
    ['a Markdown fence', '```yaml\nname: a\n```', /r.yaml:1:1: Remove the ```/],
    ['a comment in JSON', '// Ours\n{"name": "a",\n"grace": "1s"}', /r.yaml:1:1: A comment begins with #/],
    ['a no-break space', '#\nname:\u00A0a\ngrace: 1s', /r.yaml:2:1: This line has a no-break space/],
    ['two documents', 'name: a\n---\nname: b', /r.yaml:2:1: A second document/],
    ['every fault, in order', 'weight: 0\nnmae: a', /1:1: weight.*\nerror: r.yaml:2:1: .*"name"/],
    ['a blank invite file', 'inviteFile:', /inviteFile is empty/],
    ['a missing invite', 'requireInvite: true', /r.yaml:1:1: An invite is required/],
    ['a missing invite file', 'inviteFile: absent', /Cannot read the file .*absent/],
    ['an unsound schema', 'capabilities:\n  a:\n    input: {type: strin}', /r.yaml:2:3: .*unsound input schema/],
    ['deep nesting', '['.repeat(100_000), /nested more than 100/],
    ['a huge file', '#'.repeat(2 ** 20 + 1), /limit of 1 MiB/],
    ['a wrong variable', '', /^error: REACH_GRACE: grace: expected/, [], { REACH_GRACE: '30' }],
    ['an empty invite', '', /REACH_INVITE: .*invite is empty/, [], { REACH_INVITE: '' }],
    ['a wrong flag', '', /^error: --http: http.listen: expected a port/, ['--http', 'here']]
  ]
  for (const [what, text, message, args, env] of faults) {
    it(`points at ${what}`, async () => {
      const { code, stdout, stderr } = await check(text, args, env)
      assert.match(stderr, message)
      assert.deepEqual({ code, stdout }, { code: 2, stdout: '' })
    })
  }

  it('takes an invite that was pasted over several lines, and never shows a secret', async () => {
    const pasted = `invite: |\n  ${invite.slice(0, 70)}\n  ${invite.slice(70)}\n`
    assert.match((await check(pasted)).stdout, /is sound: "billing" joins the team personal/)
    assert.match((await check(`${pasted}name: other`)).stderr, /r.yaml:4:1: The invite is for the agent "billing"/)
    const withSecrets = `${pasted}capabilities: {a: {url: 'http://u:${TOKEN}@127.0.0.1', headers: {key: ${TOKEN}}}}`
    const texts = [withSecrets, `invite: "${invite}`, `inviteFile: ${invite}`, `invite: ${invite}xxxx`, `${invite}\n`]
    texts.push(`${pasted}inviteFile: x`, `invite: [${invite}]`)
    for (const text of texts) {
      const { code, stdout, stderr } = await check(text, ['--json'], { REACH_TOKEN: TOKEN })
      assert.equal(code, text === withSecrets ? 0 : 2)
      for (const secret of [invite.slice(20, 50), TOKEN])
        assert.ok(!(stdout + stderr).includes(secret), stdout + stderr)
    }
  })

  it("hides the keys in a URL, and in a program's arguments", async () => {
    const command = [
      'sh',
      '--url=https://h/?k=s3cret',
      'db://u:s3cret@h/x',
      '--api-key',
      's3cret',
      '--token=s3cret',
      '-v'
    ]
    const mcp = { a: { url: 'https://u:p@s3cret@h/mcp?key=s3cret' }, b: { command } }
    const { stdout } = await check(JSON.stringify({ bridges: { mcp } }), ['--json'])
    const { a, b } = JSON.parse(stdout).settings.bridges.mcp
    assert.deepEqual([a.url, b.command.at(-1)], ['https://(hidden)@h/mcp?(hidden)', '-v'])
    assert.doesNotMatch(stdout, /s3cret/)
  })

  it("warns of a misspelt variable, and not of Kubernetes' own", async () => {
    const { code, stderr } = await check('', [], { REACH_BOOTSTARP: 'x', REACH_PORT: 'x', REACH_SERVICE_HOST: 'x' })
    assert.deepEqual([code, stderr], [0, 'warning: REACH_BOOTSTARP is not a setting. Did you mean REACH_BOOTSTRAP?\n'])
  })

  it('gives the other commands the same team, unless they are told not to read it', async () => {
    await sandbox.runHere(['init', 'acme'])
    sandbox.write('billing.invite', `\uFEFF${invite}\r\n`)
    sandbox.write('reach.yaml', 'inviteFile: billing.invite')
    assert.match((await sandbox.runHere(['ls'])).stderr, /in the team personal/)
    assert.match((await sandbox.runHere(['ls', '--no-config'])).stderr, /in the team acme/)
    const missing = await sandbox.runHere(['ls', '--no-config'], { env: { REACH_REQUIRE_INVITE: '1' } })
    assert.match(missing.stderr, /REACH_REQUIRE_INVITE: An invite is required/)
  })

  it('has a JSON Schema that takes the sample and refuses mistakes', () => {
    const fits = new Ajv({ strict: false, logger: false }).compile(jsonSchema())
    assert.ok(fits(parse(SAMPLE)), JSON.stringify(fits.errors))
    assert.ok(fits({ http: 7780, capabilities: { a: {} } }))
    for (const wrong of [{ nmae: 'a' }, { grace: 30 }, { http: { lisen: 1 } }]) assert.ok(!fits(wrong))
  })

  it("takes the Kubernetes example's settings, which agree with its pod", async () => {
    const manifest = readFileSync(new URL('../../examples/deploy/kubernetes.yaml', import.meta.url), 'utf8')
    const [configMap, , statefulSet] = parseAllDocuments(manifest).map((document) => document.toJS())
    const { grace, listen, http } = await settingsOf(configMap.data['reach.yaml'])
    const pod = statefulSet.spec.template.spec
    assert.ok(pod.terminationGracePeriodSeconds * 1000 > grace + 5000)
    const ports = pod.containers[0].ports.map(({ containerPort }) => `0.0.0.0:${containerPort}`)
    assert.deepEqual(ports, [...listen, http.healthListen])
  })

  it('has every key and every short variable in its page', () => {
    const page = readFileSync(new URL('../../docs/config.md', import.meta.url), 'utf8')
    const names = [...Object.keys(configSchema.shape), ...VARIABLE_NAMES.slice(0, 4)]
    assert.deepEqual(
      names.filter((name) => !page.includes(`\`${name}\``)),
      []
    )
  })
})
