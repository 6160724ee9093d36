/** The grammar of the commands for tasks. */
import { Argument, Option, type Command } from 'commander'
import { parseCount, parseKey, parseTaskId } from '../cli/arguments.ts'
import { examples, joiningCommand, parseTimeout, workCommand } from '../cli/grammar.ts'

const STATES = ['waiting', 'accepted', 'running', 'done', 'dead', 'canceled']
const FOLLOW = 'show updates and questions as they come, and then print the result'

function listingCommand(program: Command, name: string): Command {
  return joiningCommand(program, name)
    .option('--capability <name>', 'list only the tasks for this capability')
    .option('--from <agent>', 'list only those sent by this agent, or this peer ID')
    .option('--limit <count>', 'list only the latest', parseCount, 100)
    .option('--json', 'print as JSON')
}

export function addTaskCommands(program: Command): void {
  workCommand(program, 'send', '24h, counted after any delay')
    .description('hand over a task that outlives this command, and print its id')
    .addOption(new Option('--priority <level>', 'which waiting work goes first').choices(['high', 'normal', 'low']))
    .option('--delay <duration>', 'start no sooner than this; needs `reach up`', parseTimeout)
    .option('--affinity <key>', 'tasks with the same key run at one instance, one at a time', parseKey)
    .option('--follow', FOLLOW)
    .option('--json', 'print the id, and who keeps the task, as one line of JSON')
    .addHelpText(
      'after',
      examples(`reach send report.build '{"month": 3}'`, 'reach send report.build @input.json --timeout 2h --follow')
    )
    .action(async (capability, input, options) =>
      (await import('../commands/send.ts')).send(capability, input, options)
    )

  listingCommand(program, 'tasks')
    .description("list the tasks of the team's running nodes, or without the operator role your own agent's")
    .addOption(new Option('--state <state>', 'list only the tasks in this state').choices(STATES))
    .addHelpText('after', examples('reach tasks', 'reach tasks --state running --from billing --json'))
    .action(async (options) => (await import('../commands/tasks.ts')).tasks(options))

  joiningCommand(program, 'task')
    .description("show a task's state and result, or follow, answer or cancel it")
    .argument('<id>', 'as `reach send` printed it', parseTaskId)
    .option('--follow', FOLLOW)
    .option('--answer <json>', 'answer its open question, with JSON, @file or -')
    .addOption(new Option('--cancel', 'end the task').conflicts(['follow', 'answer']))
    .option('--json', 'print the state as JSON')
    .addHelpText(
      'after',
      examples(
        'reach task $(reach send report.build) --follow',
        `reach task $ID --answer '"yes"'`,
        'reach task $ID --cancel'
      )
    )
    .action(async (id, options) => (await import('../commands/task.ts')).task(id, options))

  listingCommand(program, 'dead')
    .description('list, inspect, replay or discard the tasks that ended in error')
    .addArgument(
      new Argument('[action]', 'what to do').choices(['list', 'inspect', 'replay', 'discard']).default('list')
    )
    .argument('[id]', 'the task to inspect, replay or discard', parseTaskId)
    .option('--force', 'replay it though its outcome is unknown, so that it may run twice')
    .addHelpText('after', examples('reach dead', 'reach dead inspect $ID', 'reach dead replay $ID --force'))
    .action(async (action, id, options) => (await import('../commands/dead.ts')).dead(action, id, options))
}
