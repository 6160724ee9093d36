/** Text as search terms: English stems, the parts of identifiers, and Chinese words and bigrams. */
import { stemmer } from 'stemmer'

/** Words that frame a request, and say nothing of what is wanted. */
const FILLER = new Set(
  (
    'a about an and any are as at be by can could do does for from given has have here how i in into is it its let ' +
    'like me my need of on one or our please s should so some that the their them there these they this those to ' +
    'up us want was we what when where which who will with would you your ' +
    '的 了 和 与 及 或 在 是 把 将 被 给 为 对 从 向 到 成 我 你 您 们 这 那 该 个 张 份 段 篇 条 笔 些 下 一 请 帮 想 要 吗 呢 吧 里 中 ' +
    '我的 我们 我想 我要 你的 帮我 帮忙 请问 给我 麻烦 需要 可以 一下 一个 一张 一份 一段 一篇 一条 一封 这个 这些 这张 这份 这段 ' +
    '这篇 这条 那个 那些 什么 怎么 如何 是否 多少 进行 ' +
    '怎么样 有没有 还有 哪些 哪里 我想要 这次 一间 一笔 一些 所有 现在 一次 有 还 啊 呀'
  ).split(' ')
)

/** The everyday verbs that requests and names use for one another. Anything subtler is for embeddings. */
const SYNONYMS = [
  'check verify validate',
  'get fetch retrieve read show',
  'find search lookup query',
  'create make generate',
  'delete remove',
  'update change edit modify',
  '查询 查看 查找 搜索',
  '检查 核对 校验 验证 检测',
  '创建 新建 生成',
  '删除 移除',
  '修改 更新 更改'
].map((group) => group.split(' ').map((word) => stemmer(word)))

/** What follows one of these is mostly the input, as in "create an invoice for Acme". Not so "post it to Discord". */
const PREPOSITIONS = new Set(['about', 'for', 'of'])

const UNSPACED = '\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}ー'
const IS_UNSPACED = new RegExp(`^[${UNSPACED}]`, 'u')
const RUNS = new RegExp(`[${UNSPACED}]+|\\p{N}+|(?:(?![${UNSPACED}])[\\p{L}\\p{M}])+`, 'gu')
/** Inside `queryOrder` and `PDFReader`, but not `URLs`. */
const HUMP = /(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}(?!s$)\p{Ll})/u

/** From a negation to the end of its clause, as in "Drafts an email, but does not send it". */
const DENIALS =
  /(?:\b(?:not|never|cannot|without)\b|n['’]t\b|不会|不能|不支持|不包[含括]|无法)(?:(?!\bbut\b)[^.,;:!?()\n。，；：！？（）但])*/giu

let segmenter: Intl.Segmenter | undefined

interface Token {
  text: string
  term: string
  /** The segmenter may have cut the same characters otherwise in the text. */
  bigrams: string[]
}

/** One word of a query, and the terms by which a text may have it. */
export interface Word extends Token {
  isUnspaced: boolean
  synonyms: string[]
  /** It does not say what is to be done, so a capability need not mention it. */
  isDetail: boolean
}

export function wordsOf(text: string): Word[] {
  const words: Word[] = []
  let isPastHead = false
  for (const run of runsOf(text)) {
    isPastHead ||= words.length > 0 && PREPOSITIONS.has(run.toLowerCase())
    const isUnspaced = IS_UNSPACED.test(run)
    for (const word of isUnspaced ? segment(run) : partsOf(run).flatMap(stemmed)) {
      const synonyms = SYNONYMS.find((group) => group.includes(word.term))?.filter((term) => term !== word.term) ?? []
      words.push({ ...word, isUnspaced, synonyms, isDetail: isPastHead || /^\p{N}/u.test(run) })
    }
  }
  return words
}

/** `GitHub` is found by "github" too, and `HTTPServer` by "httpserver". */
export function termsOf(text: string): string[] {
  return runsOf(text).flatMap((run) => {
    if (IS_UNSPACED.test(run)) {
      const words = segment(run).filter(({ term }) => term.length !== 2)
      return [...words.map(({ term }) => term), ...bigramsOf(run)]
    }
    const parts = partsOf(run)
    return (parts.length > 1 ? [...parts, run] : parts).flatMap(stemmed).map(({ term }) => term)
  })
}

/** What a text says is so, and what it says is not. */
export function splitDenials(text: string): { affirmed: string; denied: string } {
  return { affirmed: text.replaceAll(DENIALS, ' '), denied: text.match(DENIALS)?.join(' ') ?? '' }
}

function runsOf(text: string): string[] {
  return text.normalize('NFKC').match(RUNS) ?? []
}

function partsOf(run: string): string[] {
  return run.split(HUMP)
}

function stemmed(part: string): Token[] {
  const text = part.toLowerCase()
  return FILLER.has(text) ? [] : [{ text, term: stemmer(text), bigrams: [] }]
}

function segment(run: string): Token[] {
  segmenter ??= new Intl.Segmenter('zh', { granularity: 'word' })
  const words: Token[] = []
  for (const { segment: text, index } of segmenter.segment(run)) {
    if (FILLER.has(text)) continue
    // A lone character is often half of a word that the segmenter does not know.
    const span = text.length === 1 ? run.slice(Math.max(0, index - 1), index + 2) : text
    words.push({ text, term: text, bigrams: text.length === 2 ? [] : bigramsOf(span) })
  }
  return words
}

function bigramsOf(run: string): string[] {
  const characters = Array.from(run)
  return characters.slice(1).map((second, index) => characters[index] + second)
}
