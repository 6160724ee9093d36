/** A declared event or a subscription, as the providing side and the manifest hold it. */
import type { Handler } from '../../api.ts'
import { libraryError, messageOf } from '../../protocol/errors.ts'
import { eventEntryName, type EventRole } from '../../protocol/names.ts'
import { refer, type Definition } from '../providing/definition.ts'
import type { Schema } from '../providing/schema-types.ts'
import { compileSchema } from '../providing/schemas.ts'

export function defineEntry(
  role: EventRole,
  { description = '', schema }: { description?: string | undefined; schema?: Schema | undefined },
  handler: Handler
): Definition {
  const side = role.role === 'publishes' ? 'output' : 'input'
  let eventSchema
  try {
    eventSchema = schema === undefined ? undefined : compileSchema(schema, side)
  } catch (cause) {
    const message = `The event "${role.event}" has an unsound schema: ${messageOf(cause)}.`
    throw libraryError('INVALID_OPTION', message, { cause })
  }
  // One batch at a time keeps each publisher's order, and makes publishers take turns.
  const offer = { name: eventEntryName(role), description, idempotent: false, concurrency: 1 }
  return {
    offer: { ...offer, [side]: refer(role.event, eventSchema) },
    handler,
    input: undefined,
    output: undefined,
    eventSchema
  }
}
