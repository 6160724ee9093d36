/** The parts of the command line that several commands share. */
import { InvalidArgumentError, Option, type Command } from 'commander'
import { collect, parseCount, parseDuration, parseKey, upTo } from './arguments.ts'
import { withRoutingOptions } from '../routing/options.ts'

export const parseTimeout = upTo(parseDuration, '20d')

export const examples = (...lines: string[]) => `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`

const TEAM = "one of this home's teams, in place of its current one"

export const teamOption = () => new Option('--team <name>', TEAM).env('REACH_TEAM')

export const bootstrapOption = (meaning: string) =>
  new Option('--bootstrap <address>', `${meaning}, as host:port or a multiaddr (repeatable)`).argParser(collect)

/** For a shared option that a command has no use for: "unknown option" would not say why. */
export const refusedOption = (flags: string, reason: string) =>
  new Option(flags, `does not apply. ${reason}`).argParser(() => {
    throw new InvalidArgumentError(reason)
  })

export function withJoiningOptions(command: Command): Command {
  return command
    .option('--team <name>', TEAM)
    .addOption(bootstrapOption('a member to join through'))
    .option('--invite-file <file>', 'join with the invite in this file, in place of REACH_INVITE')
    .option('--config <file>', 'the settings (default: REACH_CONFIG, or else ./reach.yaml)')
    .option('--no-config', 'read no file of settings')
}

/** Its action gets the team, seeds and invite that its flags, the variables and reach.yaml add up to. */
export function joiningCommand(program: Command, name: string): Command {
  return withJoiningOptions(program.command(name)).hook('preAction', async (_command, action) => {
    const { joiningSettings } = await import('../config/joining.ts')
    const settings = await joiningSettings(action.optsWithGlobals())
    for (const [key, value] of Object.entries(settings)) if (value !== undefined) action.setOptionValue(key, value)
  })
}

/** For a command that hands work to a capability. */
export function workCommand(program: Command, name: string, defaultTimeout: string): Command {
  return withRoutingOptions(joiningCommand(program, name))
    .argument('<capability>', 'its name, as `reach ls` shows it')
    .argument('[input]', 'JSON, @file for the JSON in a file, or - for standard input')
    .option('--intent', 'take <capability> as words that say what it should do, and use the clear winner')
    .option('--key <key>', 'a repeated key gives the first result, and runs nothing', parseKey)
    .option('--timeout <duration>', `such as 30s (default: ${defaultTimeout})`, parseTimeout)
    .option('--attempts <count>', 'in all, the first included (default: 3)', upTo(parseCount, '100'))
}
