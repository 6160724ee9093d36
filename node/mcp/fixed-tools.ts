/** The tools that are always there, since some hosts never read the list again. */
import type { CallToolResult, Tool } from '@modelcontextprotocol/server'
import type { CapabilityInfo, ReachNode, Task } from 'agent-reach'
import { z } from 'zod'
import { withTimeLimit } from '../common/time-limit.ts'
import { formatJson } from '../json.ts'
import { endingOf, hasEnded } from '../tasks/ending.ts'
import type { Exchange } from './exchange.ts'
import { failureOf, resultOf, textBlock } from './results.ts'
import { fromMcpJson } from './values.ts'

const SUMMARY_LENGTH = 300
const UPDATES_SHOWN = 50

export interface FixedTool {
  definition: Tool
  run(this: void, node: ReachNode, args: unknown, exchange: Exchange): Promise<CallToolResult>
}

function tool<Shape extends z.ZodRawShape>(
  about: Omit<Tool, 'inputSchema'>,
  shape: Shape,
  run: (node: ReachNode, args: z.output<z.ZodObject<Shape>>, exchange: Exchange) => Promise<CallToolResult>
): [string, FixedTool] {
  const schema = z.strictObject(shape)
  const { $schema: _dialect, ...inputSchema } = z.toJSONSchema(schema, { io: 'input' })
  const checked: FixedTool['run'] = (node, args, exchange) => {
    const { data, error } = schema.safeParse(args)
    if (error) throw new Error(`The arguments of ${about.name} are wrong.\n${z.prettifyError(error)}`)
    return run(node, data, exchange)
  }
  return [about.name, { definition: { ...about, inputSchema } as Tool, run: checked }]
}

/** Some hosts turn an argument with no type into text. */
const anyValue = z.unknown().meta({
  anyOf: [
    { type: 'object' },
    { type: 'array', items: {} },
    ...['string', 'number', 'boolean'].map((type) => ({ type }))
  ]
})
const capability = z.string().describe('Its name, as reach_search gives it.')
const readOnly = { readOnlyHint: true }

const search = tool(
  {
    name: 'reach_search',
    description: "Search what the team's agents can do. Gives capabilities, best first.",
    annotations: readOnly
  },
  {
    query: z.string().default('').describe('What you want done, in a few words. Leave it out to list everything.'),
    limit: z.int().min(1).max(1000).default(25)
  },
  async (node, { query, limit }) => {
    const found = await node.find(query, { limit: limit + 1 })
    const capabilities = found.slice(0, limit).map(({ name, description, providers }) => ({
      name,
      description: description.slice(0, SUMMARY_LENGTH).toWellFormed(),
      agents: [...new Set(providers.map(({ agent }) => agent))]
    }))
    return resultOf({ capabilities, hasMore: found.length > limit })
  }
)

const describe = tool(
  {
    name: 'reach_describe',
    description: 'Show one capability in full, with the JSON Schema of the input that reach_call needs.',
    annotations: readOnly
  },
  { capability },
  async (node, { capability: name }) => {
    const isIt = (one: CapabilityInfo) => one.name === name || one.aliases?.includes(name)
    const near = await node.find(name, { limit: 5 })
    const found = near.find(isIt) ?? (await node.find()).find(isIt)
    const advice = near.length > 0 ? `The nearest are ${near.map((one) => one.name).join(', ')}.` : 'Try reach_search.'
    if (!found) throw new Error(`Nobody provides "${name}". ${advice}`)
    const { providers, score: _score, ...about } = found
    return resultOf({ ...about, providers: providers.map(({ addresses: _addresses, ...provider }) => provider) })
  }
)

const call = tool(
  {
    name: 'reach_call',
    description: 'Call a capability and get its result. For long work set task, and follow it with reach_task.'
  },
  {
    capability,
    input: anyValue.optional().describe('As reach_describe shows it.'),
    task: z.boolean().optional().describe("Return a task's id at once. A task survives restarts."),
    key: z.string().optional().describe('A repeated key gives the first result, and runs nothing.'),
    to: z.string().optional().describe('Only this agent.'),
    timeoutSeconds: z.number().positive().optional().describe('Defaults to 2 minutes, or 24 hours for a task.')
  },
  async (node, { capability: name, input, task, key, to, timeoutSeconds }, exchange) => {
    // An agent may use some of these on its own node.
    if (name.startsWith('reach.'))
      throw new Error('The reach.* capabilities are for operators, and not for MCP clients.')
    const options = { key, to, timeoutMs: timeoutSeconds && timeoutSeconds * 1000 }
    if (!task) return resultOf(await node.call(name, fromMcpJson(input), { ...options, ...exchange.callOptions }))
    const { id, state } = await (await node.send(name, fromMcpJson(input), options)).status()
    return resultOf({ task: id, state })
  }
)

/** Until the task ends, the time is up, or it has a question that the client cannot put to its user. */
async function watch(task: Task, after: string | undefined, waitMs: number, exchange: Exchange) {
  const updates: unknown[] = []
  await withTimeLimit(waitMs, exchange.signal, async (signal, timer) => {
    try {
      for await (const event of task.events({ after, signal })) {
        if (event.type === 'ask') {
          const answer = await exchange.ask(event.question, true).then(
            (value) => ({ value }),
            () => undefined
          )
          if (!answer) break
          await task.answer(answer.value, { question: event.id })
          timer.refresh()
        } else if (event.type === 'restart') updates.length = 0
        else {
          if (updates.push(event.update) > UPDATES_SHOWN) updates.shift()
          await exchange.progress(event.update)
        }
        after = event.id
      }
    } catch (error) {
      if (!signal.aborted) throw error
    }
  })
  return { updates, after }
}

const follow = tool(
  {
    name: 'reach_task',
    description:
      'Follow a task from reach_call: wait for its result, read its updates, answer its question or cancel it. ' +
      'Call it again while the task has not ended.'
  },
  {
    task: z.string().describe("The task's id."),
    waitSeconds: z.number().min(0).max(3600).default(25),
    after: z.string().optional().describe('From the last reply, to get only newer updates.'),
    answer: anyValue.optional().describe('To the question in `asks`.'),
    question: z.string().optional().describe('The id of the question that is answered. Defaults to the oldest.'),
    cancel: z.boolean().optional()
  },
  async (node, { task: id, waitSeconds, after, answer, question, cancel }, exchange) => {
    const task = node.task(id)
    if (cancel) await task.cancel()
    else if (answer !== undefined) await task.answer(fromMcpJson(answer), { question })
    const seen = await watch(task, after, waitSeconds * 1000, exchange)
    const status = await task.status()
    const summary = { task: id, capability: status.capability, state: status.state, asks: status.asks, ...seen }
    const ending =
      hasEnded(status) && !(cancel && status.state === 'canceled') && (await endingOf(task, exchange.signal))
    if (!ending) return resultOf(summary)
    const { structuredContent, content, ...rest } =
      'error' in ending ? failureOf(ending.error) : resultOf(ending.result)
    const whole = resultOf('error' in ending ? summary : { ...summary, result: structuredContent ?? ending.result })
    return {
      ...rest,
      content: [textBlock(formatJson(summary, 0)), ...content],
      structuredContent: whole.structuredContent
    }
  }
)

export const FIXED_TOOLS: ReadonlyMap<string, FixedTool> = new Map([search, describe, call, follow])
