/** Reading a manifest's offers as a caller must. */
import type { Manifest, Offer } from './records.ts'

/** Every name that calls it. */
export function namesOf({ name, aliases = [] }: Offer): string[] {
  return [name, ...aliases]
}

/**
 * What an instance offers under a name or an alias. The result has the name that was asked for, which is the one that
 * travels, and is `unavailable` if the whole instance is.
 */
export function offerOf({ offers, unavailable }: Manifest, name: string): Offer | undefined {
  const offer = offers.find((each) => each.name === name) ?? offers.find(({ aliases }) => aliases?.includes(name))
  if (!offer || (offer.name === name && !unavailable)) return offer
  return { ...offer, name, unavailable: unavailable ?? offer.unavailable }
}
