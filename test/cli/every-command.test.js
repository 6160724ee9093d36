// What all commands have in common. A new command is held to it by being registered.
import assert from 'node:assert/strict'
import { createProgram } from '../../dist/node/program.js'
import { Sandbox } from './sandbox.js'

const everyCommand = (command) => [command, ...command.commands.flatMap(everyCommand)]
const pathOf = (command) => (command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name())

function helpOf(command) {
  let text = ''
  command.configureOutput({ writeOut: (more) => (text += more) }).outputHelp()
  return text
}

/** The arguments of each `reach` in a line of shell, up to a pipe or a redirection. */
function commandLinesIn(example) {
  const inner = Array.from(example.matchAll(/\$\((reach [^)]*)\)/g), ([, line]) => line)
  const outer = example.replaceAll(/\$\([^)]*\)|\$ID\b/g, '0'.repeat(32))
  return [...inner, outer].flatMap((line) => {
    const commands = [[]]
    for (const word of line.match(/(?:'[^']*'|"[^"]*"|[^\s'"])+/g)) {
      if (['|', '>', '<', '&&', '#'].includes(word)) commands.push([])
      else commands.at(-1).push(word.replace(/^(['"])(.*)\1$/, '$2'))
    }
    return commands.filter((words) => words.includes('reach')).map((words) => words.slice(words.indexOf('reach') + 1))
  })
}

/** Parses as the program does, and stops before any command's own hook or action. */
async function commandFor(args) {
  const reached = new Error('parsed')
  const program = createProgram(() => {}).hook('preAction', (_program, command) => {
    throw Object.assign(reached, { command })
  })
  const error = await program.parseAsync(args, { from: 'user' }).catch((thrown) => thrown)
  if (error !== reached) throw error
  return pathOf(reached.command)
}

describe('reach: every command', () => {
  for (const command of everyCommand(createProgram(() => {}))) {
    const path = pathOf(command)

    it(`${path} explains itself, with examples that it accepts`, async () => {
      for (const part of [command, ...command.options, ...command.registeredArguments]) {
        const description = typeof part.description === 'function' ? part.description() : part.description
        assert.ok(description, `${part.flags ?? part.name()} has no description`)
      }
      const examples = helpOf(command).split('\nExamples:\n')[1] ?? assert.fail('Its help has no examples')
      const lines = examples.split('\n').filter((line) => /\S/.test(line))
      const shown = await Promise.all(lines.flatMap(commandLinesIn).map(commandFor))
      assert.ok(
        shown.some((other) => `${other} `.startsWith(`${path} `)),
        'No example runs this command'
      )
    })

    if (command.commands.length > 0) continue

    it(`${path} takes --json, --team and --bootstrap`, () => {
      const flags = [command, command.parent].flatMap(({ options }) => options.map(({ long }) => long))
      for (const flag of ['--json', '--team', '--bootstrap']) assert.ok(flags.includes(flag), `It lacks ${flag}`)
    })

    it(`${path} refuses an unknown option, and leaves the exit to the program`, async () => {
      const args = [...path.split(' ').slice(1), '--no-such-option']
      await assert.rejects(commandFor(args), { code: /^commander\./, exitCode: 1 })
    })
  }

  it('loads neither the library nor any heavy package for --help', async () => {
    const sandbox = new Sandbox()
    try {
      const hooks = sandbox.write(
        'hooks.mjs',
        `import { writeSync } from 'node:fs'
        export const load = (url, context, next) => (writeSync(2, url + '\\n'), next(url, context))`
      )
      const register = `import { register } from 'node:module'; register(${JSON.stringify(hooks)}, 'file:///')`
      const env = { NODE_OPTIONS: `--import ${sandbox.write('register.mjs', register)}` }
      const { code, stdout, stderr } = await sandbox.run(['--help'], { env })
      assert.equal(code, 0)
      assert.match(stdout, /Examples:/)
      const packages = new Set(stderr.match(/(?<=node_modules\/)[^/]+|\/dist\/src\//g))
      assert.deepEqual([...packages], ['commander'])
    } finally {
      await sandbox.remove()
    }
  })
})
