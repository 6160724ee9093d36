import { messageOf } from '../../protocol/errors.ts'
import { refusal, type Answer } from '../../protocol/failure.ts'
import { encodeValue, UncarriableValue } from '../../protocol/values.ts'

/** `root` is what the message calls the value. */
export function encodeOrRefuse(value: unknown, root: string): Answer {
  try {
    return encodeValue(value)
  } catch (error) {
    const isUncarriable = error instanceof UncarriableValue
    const fault = isUncarriable ? error.describe(root) : `reading the ${root} threw ${messageOf(error)}`
    return refusal(isUncarriable && error.tooLarge ? 'TOO_LARGE' : 'INVALID_INPUT', `${fault}.`)
  }
}
