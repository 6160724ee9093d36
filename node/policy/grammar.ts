/** The commands for a team's policy, its approvals and its audit log. */
import { InvalidArgumentError, Option, type Command } from 'commander'
import { collect, parseCount, parseDuration, upTo } from '../cli/arguments.ts'
import { examples, joiningCommand } from '../cli/grammar.ts'
import { administeringCommand } from '../team/grammar.ts'

const commands = () => import('./commands.ts')
const approvals = () => import('./approvals.ts')

/** A time with no offset would be read in this machine's zone, which need not be the policy's. */
function parseTime(text: string): number {
  const [, day] = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)$/.exec(text) ?? []
  // `Date.parse` takes 30 February for a day in March.
  if (day && Date.parse(text) >= 0 && new Date(day).toISOString().startsWith(day)) return Date.parse(text)
  throw new InvalidArgumentError(
    'Give a date, a time and an offset, as in 2027-03-01T18:30+01:00 or 2027-03-01T17:30Z.'
  )
}

function parseApprovalId(text: string): string {
  if (/^[0-9a-f]{32}$/.test(text)) return text
  throw new InvalidArgumentError("An approval's id is 32 hex digits, as `reach approvals` prints it.")
}

export function addPolicyCommands(program: Command): void {
  const policy = program
    .command('policy')
    .description('say who may call what, when, how often, and what they may see')
    .addHelpText('after', examples('reach policy apply policy.yaml', 'reach policy check invoice.pay --agent intern'))

  administeringCommand(policy, 'apply')
    .description("sign a policy, which replaces the team's on every node")
    .argument('<file>', 'the policy, in YAML')
    .addHelpText('after', examples('reach policy apply policy.yaml'))
    .action(async (file, options) => (await commands()).apply(file, options))

  joiningCommand(policy, 'show')
    .description('print the policy in force, as it was written')
    .option('--json', 'print its version, rules and text as JSON')
    .addHelpText('after', examples('reach policy show > policy.yaml'))
    .action(async (options) => (await commands()).show(options))

  joiningCommand(policy, 'check')
    .description('say which rule decides a call, and fail if it is denied')
    .argument('<capability>', 'its name in this team')
    .option('--agent <name>', "the caller, which is required. A partner's is partner/name")
    .option('--role <role>', "one of the caller's roles (repeatable; default: those that it runs with)", collect)
    .option('--at <time>', 'such as 2027-03-01T18:30+01:00 (default: now)', parseTime)
    .option('--file <file>', 'try this policy, in place of the one in force')
    .option('--json', 'print the decision as JSON')
    .addHelpText(
      'after',
      examples(
        'reach policy check invoice.pay --agent intern',
        'reach policy check invoice.verify --agent globex/shop --at 2027-03-01T22:00Z --file draft.yaml'
      )
    )
    .action(async (capability, options) => (await commands()).check(capability, options))

  joiningCommand(program, 'approvals')
    .description('list the work that waits for an operator, or show the whole of one')
    .argument('[id]', 'one approval', parseApprovalId)
    .option('--json', 'print as JSON')
    .addHelpText('after', examples('reach approvals', 'reach approvals $ID'))
    .action(async (id, options) => (await approvals()).list(id, options))

  for (const [name, description] of [
    ['approve', 'let work that waits for approval run'],
    ['refuse', 'end work that waits for approval, with DENIED']
  ] as const) {
    joiningCommand(program, name)
      .description(description)
      .argument('<id>', 'as `reach approvals` shows it', parseApprovalId)
      .option('--reason <text>', `for the audit log${name === 'refuse' ? ' and the sender' : ''}`)
      .option('--json', 'print what was decided as JSON')
      .addHelpText('after', examples(`reach ${name} $ID --reason "checked against the order"`))
      .action(async (id, options) => (await approvals()).decide(id, name === 'approve', options))
  }

  joiningCommand(program, 'audit')
    .description("read the running nodes' logs of refusals, partners' calls, changes and approvals")
    .addOption(new Option('--kind <kind>', 'only this kind').choices(['refusal', 'partner', 'admin', 'approval']))
    .option('--agent <name>', 'only what this agent, or this partner, did')
    .option('--node <instance>', 'only the log of this agent, or this peer ID')
    .option('--since <duration>', 'only the last 2h, say', parseDuration)
    .option('--limit <count>', 'the most to show, of the latest', upTo(parseCount, '10000'), 100)
    .option('--json', 'print as JSON')
    .addHelpText('after', examples('reach audit', 'reach audit --kind partner --agent globex --since 1d --json'))
    .action(async (options) => (await import('./audit.ts')).audit(options))
}
