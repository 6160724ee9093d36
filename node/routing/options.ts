/** The flags that choose among providers, which `call`, `send` and `explain` share. */
import type { RoutingOptions } from 'agent-reach'
import { InvalidArgumentError, Option, type Command } from 'commander'
import { collect } from '../cli/arguments.ts'

export interface RoutingFlags extends Omit<RoutingOptions, 'tags'> {
  tag?: Record<string, string>
}

function parseTag(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value = ''] = /^([^=]+)=(.*)$/s.exec(text) ?? []
  if (name === undefined) throw new InvalidArgumentError('Give a name and a value, as in region=eu.')
  if (Object.hasOwn(earlier, name)) throw new InvalidArgumentError('A provider has one value for a tag. Give it once.')
  return { ...earlier, [name]: value }
}

function parseRate(text: string): number {
  const [, amount, percent] = /^(\d*\.?\d+)(%?)$/.exec(text) ?? []
  const rate = Number(amount) / (percent ? 100 : 1)
  if (rate <= 1) return rate
  throw new InvalidArgumentError('Give a rate from 0 to 1, or a percentage, as in 0.9 or 90%.')
}

export function withRoutingOptions(command: Command): Command {
  return command
    .option('--to <agent>', 'only this agent, or this peer ID')
    .option('--version <range>', 'only providers of these versions, such as ^1.2')
    .option('--tag <name=value>', 'only providers with this tag (repeatable)', parseTag)
    .option('--min-success-rate <rate>', 'only providers that succeed so often, such as 0.9', parseRate)
    .addOption(new Option('--prefer <what>', 'which providers to favour').choices(['cheap', 'fast']))
    .option('--fallback <capability>', 'what to use while there is no healthy provider (repeatable)', collect)
}

export function routingOf({ version, tag, minSuccessRate, prefer, fallback }: RoutingFlags): RoutingOptions {
  return { version, tags: tag, minSuccessRate, prefer, fallback }
}
