/** Reads a policy file, and gives each of its mistakes a line. */
import { policySchema, ruleSchema, type PolicyInput, type PolicyMistake } from 'agent-reach/admin'
import { z } from 'zod'
import { pathText } from '../common/shapes.ts'
import { check, FaultsError } from '../config/check.ts'
import { durationUpTo } from '../config/values.ts'
import { parseYaml } from '../config/yaml-file.ts'
import { isReachError } from '../failure.ts'
import { readTextFile } from '../common/read-text.ts'

const MAX_MIB = 1

const rateSchema = ruleSchema.shape.rateLimit
  .unwrap()
  .omit({ perMs: true })
  .extend({ per: durationUpTo('20d').refine((ms) => ms > 0, 'expected a time above zero') })
  .transform(({ per, ...rate }) => ({ ...rate, perMs: per }))

const fileSchema = policySchema.extend({ rules: z.array(ruleSchema.extend({ rateLimit: rateSchema.optional() })) })

/** The library finds the mistakes that take the whole policy, or the team's partners, to see. */
export async function withPolicyFile<Result>(
  file: string,
  use: (policy: PolicyInput, source: string) => Promise<Result>
): Promise<Result> {
  const source = (await readTextFile(file, MAX_MIB)).replaceAll(/\r\n?/g, '\n')
  const written = parseYaml(source, file)
  try {
    return await use(check(fileSchema, written), source)
  } catch (error) {
    const { mistakes } = ((isReachError(error) && error.details) || {}) as { mistakes?: PolicyMistake[] }
    if (!mistakes) throw error
    const describe = ({ path, message }: PolicyMistake) => {
      const subject = path.length === 2 ? `Rule ${Number(path[1]) + 1}` : pathText(path)
      return `${written.placeOf(path)}: ${subject}${path.length === 1 ? ':' : ''} ${message.replace(/(?<!\?)$/, '.')}`
    }
    throw new FaultsError(mistakes.map(describe))
  }
}
