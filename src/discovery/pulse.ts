/**
 * Proof of life without a signature. A manifest holds the anchor of a hash chain, and its node refutes each suspicion
 * with the chain's next preimage, which nobody else can find and anybody can check with one hash.
 */
import { randomHex } from '../protocol/chance.ts'
import { digestOf } from '../protocol/codec.ts'
import type { Random } from '../protocol/ports.ts'
import type { Version, Versioned } from './versions.ts'

/** A node that has used them up signs a new manifest. */
const BEATS = 8

/** The anchor, and then the proof of each beat. */
export function createChain(random: Random): string[] {
  const chain = [randomHex(random, 16)]
  while (chain.length <= BEATS) chain.unshift(digestOf(chain[0]!))
  return chain
}

/** Whether a version of the known manifest has the proof of its beat. */
export function isProven([, , beat, proof]: Version, known: Versioned): boolean {
  if (beat <= known.beat || beat > BEATS) return beat === known.beat
  let link = proof
  for (let at = beat; at > known.beat; at--) link = digestOf(link)
  return link === (known.proof || known.manifest.body.anchor)
}
