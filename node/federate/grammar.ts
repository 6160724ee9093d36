/** `reach federate`. */
import type { Command } from 'commander'
import { collect } from '../cli/arguments.ts'
import { examples, joiningCommand, refusedOption, teamOption } from '../cli/grammar.ts'
import { administeringCommand } from '../team/grammar.ts'

const commands = () => import('./commands.ts')
const PARTNER = "this team's name for it"

export function addFederateCommands(program: Command): void {
  const federate = program
    .command('federate')
    .description('share named capabilities and events with another team')
    .addHelpText(
      'after',
      examples(
        'reach federate card > acme.card',
        'reach federate add globex globex.card',
        'reach federate grant globex invoice.verify'
      )
    )

  federate
    .command('card')
    .description("print this team's public card, for another team to add")
    .addOption(teamOption())
    .addOption(refusedOption('--bootstrap <address>', 'Give the addresses for the card with --address.'))
    .option('--address <address>', "where partners dial, in place of the team's seeds (repeatable)", collect)
    .option('--json', 'print the card and what it says as JSON')
    .addHelpText(
      'after',
      examples('reach federate card > acme.card', 'reach federate card --address acme.example:4001')
    )
    .action(async (options) => (await commands()).card(options))

  administeringCommand(federate, 'add')
    .description('add another team as a partner, or take its new card. Nothing is shared yet')
    .argument('<partner>', `${PARTNER}, as in partner/capability`)
    .argument('<card...>', 'its card: a file, the text itself, or - for standard input')
    .option('--allow <range>', 'a private range in which it may be dialled, such as 10.1.0.0/16 (repeatable)', collect)
    .addHelpText(
      'after',
      examples('reach federate add globex globex.card', 'reach federate add lab lab.card --allow 10.1.0.0/16')
    )
    .action(async (partner, card, options) => (await commands()).add(partner, card, options))

  for (const [verb, description] of [
    ['grant', 'let a partner call capabilities and subscribe to events'],
    ['withdraw', 'take grants back, and stop the work under them']
  ] as const) {
    administeringCommand(federate, verb)
      .description(description)
      .argument('<partner>', PARTNER)
      .argument('[capability...]', 'exact names')
      .option('--event <event>', "an event's exact name (repeatable)", collect)
      .addHelpText(
        'after',
        examples(
          `reach federate ${verb} globex invoice.verify report.build`,
          `reach federate ${verb} globex --event invoice.paid`
        )
      )
      .action(async (partner, names, options) => (await commands()).changeGrants(verb, partner, names, options))
  }

  joiningCommand(federate, 'list')
    .alias('ls')
    .description('list the partners, what is granted each way, and whether they answer')
    .option('--json', 'print it as JSON')
    .addHelpText('after', examples('reach federate list'))
    .action(async (options) => (await commands()).list(options))

  administeringCommand(federate, 'remove')
    .description('withdraw all that a partner has, and shut it out')
    .argument('<partner>', `${PARTNER}, or its id`)
    .addHelpText('after', examples('reach federate remove globex'))
    .action(async (partner, options) => (await commands()).remove(partner, options))
}
