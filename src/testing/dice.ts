import { mistake } from './arguments.ts'
import type { Dice } from './interface.ts'
import { SeededRandom, type Seed } from './seeded-random.ts'

export function createDice(seed: Seed): Dice {
  const random = new SeededRandom(seed).fork('scenario')
  return {
    fraction: () => random.fraction(),
    between: (least, most) => random.between(least, most),
    chance: (probability) => random.fraction() < probability,
    pick(choices) {
      if (!choices?.length) throw mistake('`pick` takes an array of at least one choice.')
      return choices[Math.floor(random.fraction() * choices.length)]!
    }
  }
}
