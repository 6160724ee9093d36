// Runs each example in a temporary home, and checks what it prints. Needs python3, bash, curl and jq.
import assert from 'node:assert/strict'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { perform } from './stage.js'

const REACH = [process.execPath, 'dist/node/main.js']
const PYTHON = ['python3', '-B', '-W', 'error']

async function startSidecar(stage) {
  const child = stage.start(...REACH, 'up', '--no-config', '--http', '127.0.0.1:0', '--json')
  for await (const line of createInterface(child.stdout)) return void (stage.env.REACH_URL = JSON.parse(line).http)
  assert.fail(`reach up failed:\n${(await child.ended).log}`)
}

const examples = {
  async python(stage) {
    await startSidecar(stage)
    stage.start(...PYTHON, 'examples/python/agent.py')
    await stage.prints(
      [...PYTHON, 'examples/python/caller.py'],
      [
        "call: {'to': 2, 'be': 2, 'or': 1, 'not': 1}",
        "task: ['the', 'a'] ['chapter 1 of 2', 'chapter 2 of 2']",
        'question: Read all 3 chapters?',
        ...[1, 2, 3].map((number) => `progress: chapter ${number} of 3`),
        "stream: ['the', 'a', 'run']",
        'error: NO_CHAPTERS failed'
      ]
    )
    await stage.prints([...PYTHON, 'test/examples/client.py'], ['ok'])
  },

  async shell(stage) {
    await startSidecar(stage)
    stage.start(...REACH, 'provide', 'words.top', '--text', '--', 'examples/shell/top-words.sh')
    stage.start('examples/shell/poller.sh')
    await stage.prints([...REACH, 'call', '--wait', 'words.top', '"To be, or not to be"'], ['"be 2\\nto 2\\nnot 1\\n"'])
    for (const word of ['hello', 'again'])
      await stage.prints([...REACH, 'call', '--wait', 'text.shout', `"${word}"`], [`"${word.toUpperCase()}"`])
  },

  async federation(stage) {
    await stage.prints(
      [process.execPath, 'examples/federation/two-teams.js'],
      [
        'found: acme/invoice.pay, acme/invoice.verify, acme/rate.get',
        'granted: invoice 7 is sound, globex/shop',
        'not granted: DENIED',
        'cut apart: UNREACHABLE',
        'joined again: invoice 7 is paid',
        'withdrawn: DENIED'
      ]
    )
  },

  async pipeline(stage) {
    await stage.prints([process.execPath, 'node_modules/typescript/bin/tsc', '-p', 'examples/pipeline'], [''])
    for (const agent of ['reader', 'approver', 'payer'])
      stage.start(process.execPath, `dist/examples/pipeline/${agent}.js`)
    const first = ['A-1 from Acme for 120', '  read A-1', '  approved A-1', '  payment 1: 120 to Acme']
    await stage.prints(
      [process.execPath, 'dist/examples/pipeline/desk.js'],
      [
        first,
        ['A-2 from Bolt for 9000', '  Pay 9000 to Bolt? No.', '  read A-2', '  declined'],
        first,
        ['A-3 from Cog for 75', '  read A-3', '  approved A-3', '  payment 2: 75 to Cog'],
        ['lunch', '  UNREADABLE, failed']
      ].flat()
    )
  }
}

process.chdir(join(import.meta.dirname, '..'))
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(examples)
for (const name of chosen) {
  assert.ok(
    Object.hasOwn(examples, name),
    `There is no example "${name}". Choose from ${Object.keys(examples).join(', ')}.`
  )
  await perform(name, examples[name])
}
