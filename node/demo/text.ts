/** The demo's work on text: cutting it into passages, counting words and ranking keywords. */

/** Pairs, since a call carries no `Map`. */
export type TermCounts = Array<[term: string, count: number]>

export interface WordCount {
  words: number
  terms: TermCounts
}

/** Up to 600 characters, ending after white space or a Chinese stop where there is one. */
const PASSAGE = /.{1,600}$|.{0,599}[\s。！？，]|.{600}/gsu

const STOP_WORDS = new Set(
  `about after all also and any are been before but can could does each for from has have her his how into its may more
  most must none nor not now one only other our out over own same she should some such than that the their them then
  there these they this those too under until use was were what when where which while who whose will with without
  would you your 我们 你们 他们 一个 这个 那个 可以 没有 因为 所以 但是 如果 以及`.split(/\s+/)
)

/** Finds words in scripts without spaces, too. The locale is fixed so that every process counts alike. */
const segmenter = new Intl.Segmenter('en', { granularity: 'word' })

export function splitIntoPassages(text: string): string[] {
  return text.match(PASSAGE) ?? []
}

function isTerm(word: string): boolean {
  const shortest = /^[\p{Script=Han}\p{Script=Hangul}]/u.test(word) ? 2 : 3
  return word.length >= shortest && word.length <= 24 && /^\p{L}/u.test(word) && !STOP_WORDS.has(word)
}

export function sumCounts(pairs: TermCounts): TermCounts {
  const sums = new Map<string, number>()
  for (const [term, count] of pairs) sums.set(term, (sums.get(term) ?? 0) + count)
  return [...sums]
}

export function countWords(passage: string): WordCount {
  const words: string[] = []
  for (const { segment, isWordLike } of segmenter.segment(passage)) if (isWordLike) words.push(segment.toLowerCase())
  return { words: words.length, terms: sumCounts(words.filter(isTerm).map((term) => [term, 1])) }
}

/** By tf-idf: a keyword is frequent in its own file and rare in the others. */
export function rankKeywords(files: TermCounts[], most: number): string[][] {
  const filesWith = new Map(sumCounts(files.flatMap((terms) => terms.map(([term]): [string, number] => [term, 1]))))
  return files.map((terms) =>
    terms
      .map(([term, count]) => ({ term, score: count * Math.log(1 + files.length / (filesWith.get(term) ?? 1)) }))
      .toSorted((a, b) => b.score - a.score)
      .slice(0, most)
      .map(({ term }) => term)
  )
}
