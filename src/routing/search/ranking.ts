/** The capabilities that fit a query, best first, and whether one of them is clearly what is meant. */
import type { Embed } from '../../api.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { namesOf } from '../../protocol/offers.ts'
import type { Directory } from '../directory.ts'
import { Listings } from './listings.ts'
import { MeaningIndex } from './meaning-index.ts'
import { WordIndex, type WordMatch } from './word-index.ts'

/** A winner by words has more than this share of them, and so many times the score of the next. */
const COVERAGE = 0.6
const WORD_LEAD = 1.3
/** A winner by meaning is so much more similar than the next. */
const SIMILARITY_LEAD = 0.08
/** What scores less than this share of the best is noise. */
const RELEVANT = 0.15

export interface SearchSettings {
  embed?: Embed | undefined
  minSimilarity: number
}

export interface Match {
  name: string
  /** From 0 to 1. */
  score: number
  /** 2: the query is its name. 1: it is an alias, or another spelling. */
  naming: number
  words: WordMatch | undefined
  similarity: number | undefined
  isSimilar: boolean
  /** It would win, if it had no rival. */
  fits: boolean
}

export const roundScore = (score: number) => Number(score.toFixed(3))

export class Ranking {
  readonly listings: Listings
  private readonly words: WordIndex
  private readonly meanings: MeaningIndex | undefined
  private readonly minSimilarity: number

  constructor(node: NodeContext, catalog: Directory, { embed, minSimilarity }: SearchSettings, closing: AbortSignal) {
    this.listings = new Listings(catalog)
    this.words = new WordIndex(node.clock, this.listings)
    this.meanings = embed && new MeaningIndex(node, this.listings, embed, closing)
    this.minSimilarity = minSimilarity
  }

  /** `matches` are for showing. `winner` is judged among all, since a rival need not be relevant to be near. */
  async rank(
    query: string,
    isEligible: (name: string) => boolean = () => true
  ): Promise<{ matches: Match[]; winner?: Match }> {
    const [words, meanings] = await Promise.all([this.words.search(query), this.meanings?.search(query)])
    const named = this.listings.spelledLike(query)
    const all = [...new Set([...named, ...words.keys(), ...(meanings?.similarities.keys() ?? [])])]
      .filter((name) => this.listings.has(name) && isEligible(name))
      .map((name) => ({
        name,
        score: 0,
        naming: name === query ? 2 : Number(named.has(name)),
        words: words.get(name),
        similarity: meanings?.similarities.get(name),
        isSimilar: false,
        fits: false
      }))
    this.score(all, meanings?.baseline ?? 0)
    const best = highest(all, ({ score }) => score)
    const matches = all
      .filter(({ score }) => score > 0 && score >= RELEVANT * best)
      .toSorted((a, b) => b.naming - a.naming || b.score - a.score || (a.name < b.name ? -1 : 1))
    return { matches, winner: this.winnerOf(all) }
  }

  private score(all: Match[], baseline: number): void {
    const bestByWords = highest(all, ({ words }) => words?.score ?? 0)
    const bar = Math.max(this.minSimilarity, baseline + SIMILARITY_LEAD)
    // A search also shows what falls a little short of winning.
    const floor = Math.max(this.minSimilarity - 2 * SIMILARITY_LEAD, baseline + SIMILARITY_LEAD / 2)
    const ceiling = Math.max(
      bar,
      highest(all, ({ similarity = 0 }) => similarity)
    )
    for (const match of all) {
      const { naming, similarity, words } = match
      const byWords = words ? (words.score / bestByWords) * (0.5 + words.coverage / 2) : 0
      const byMeaning = Math.max(0, (similarity ?? 0) - floor) / (ceiling - floor)
      match.score = naming > 0 ? 1 : similarity === undefined ? byWords : (byWords + 2 * byMeaning) / 3
      match.isSimilar = similarity !== undefined && similarity >= bar
      match.fits = naming > 0 || match.isSimilar || hasTheWords(words)
    }
  }

  /** Words and meaning may each name a winner. If they name two, there is none. */
  private winnerOf(all: Match[]): Match | undefined {
    const [named, alsoNamed] = this.topTwo(all, ({ naming }) => naming)
    if (named?.naming) return named.naming > (alsoNamed?.naming ?? 0) ? named : undefined
    const [byWords, byMeaning] = [this.winnerByWords(all), this.winnerByMeaning(all)]
    return byWords && byMeaning && this.areRivals(byWords, byMeaning) ? undefined : (byWords ?? byMeaning)
  }

  private winnerByWords(all: Match[]): Match | undefined {
    const [first, second] = this.topTwo(all, ({ words }) => words?.score ?? 0)
    if (!first?.words || !hasTheWords(first.words)) return undefined
    const { coverage, score } = first.words
    const isOutdone = all.some((other) => (other.words?.coverage ?? 0) > coverage && this.areRivals(first, other))
    return !isOutdone && score >= WORD_LEAD * (second?.words?.score ?? 0) ? first : undefined
  }

  private winnerByMeaning(all: Match[]): Match | undefined {
    const [first, second] = this.topTwo(all, ({ similarity = -1 }) => similarity)
    return first?.isSimilar && first.similarity! >= (second?.similarity ?? -1) + SIMILARITY_LEAD ? first : undefined
  }

  private topTwo(all: Match[], measure: (match: Match) => number): [Match?, Match?] {
    const sorted = all.toSorted((a, b) => measure(b) - measure(a) || (a.name < b.name ? -1 : 1))
    return [sorted[0], sorted.find((other) => this.areRivals(sorted[0]!, other))]
  }

  /** In the middle of a rename, the old name and the new one that has it as an alias are one capability. */
  private areRivals({ name: one }: Match, { name: other }: Match): boolean {
    const answersTo = (name: string, alias: string) =>
      this.listings.providersOf(name).some(({ offer }) => namesOf(offer).includes(alias))
    return !answersTo(one, other) && !answersTo(other, one)
  }
}

function hasTheWords(words: WordMatch | undefined): boolean {
  return words !== undefined && words.hasGist && words.coverage > COVERAGE
}

function highest(all: Match[], measure: (match: Match) => number): number {
  return all.reduce((most, match) => Math.max(most, measure(match)), 0)
}
