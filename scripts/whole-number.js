import { InvalidArgumentError } from 'commander'

/** Parses an option of a script. */
export const from =
  (least, most = Infinity) =>
  (text) => {
    if (/^\d{1,9}$/.test(text) && text >= least && text <= most) return Number(text)
    throw new InvalidArgumentError(`Expected a whole number from ${least} ${most < Infinity ? `to ${most}` : 'up'}.`)
  }
