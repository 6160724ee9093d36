/** The grammar of `reach trace`. */
import { InvalidArgumentError, type Command } from 'commander'
import { parseCount, upTo } from '../cli/arguments.ts'
import { examples, joiningCommand } from '../cli/grammar.ts'

/** Other tools show a trace's id in upper case, or within a `traceparent`. */
function parseTraceId(text: string): string {
  const id = /^(?:[0-9a-f]{2}-)?([0-9a-f]{32})(?:-[0-9a-f]{16}-[0-9a-f]{2})?$/.exec(text.trim().toLowerCase())?.[1]
  if (id === undefined) throw new InvalidArgumentError('Give the id of a trace or a task: 32 hex digits.')
  return id
}

export function addTraceCommand(program: Command): void {
  joiningCommand(program, 'trace')
    .description('show where a call or task went, and where it stopped')
    .argument('[id]', "a trace's or a task's (default: list the latest traces)", parseTraceId)
    .option('--everywhere', 'ask every node, even if the trace seems whole without')
    .option('--failed', 'list only failures')
    .option('--capability <name>', 'list only work for this capability')
    .option('--limit <count>', 'how many to list (default: 20)', upTo(parseCount, '1000'))
    .option('--json', 'print the spans and steps, or the list, as JSON')
    .addHelpText('after', examples('reach trace 00000000002a5d1c07e3b9f24a68c0d1', 'reach trace --failed'))
    .action(async (id, options) => (await import('./command.ts')).trace(id, options))
}
