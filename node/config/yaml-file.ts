/** Reads a YAML or JSON file that a person wrote. Every fault is given with its file, line and column. */
import { isAlias, isMap, isNode, isScalar, isSeq, Lexer, LineCounter, parseDocument, Parser, visit } from 'yaml'
import type { Document, Pair, YAMLError, YAMLMap } from 'yaml'
import type { z } from 'zod'
import type { Path } from '../common/shapes.ts'
import { messageOf } from '../failure.ts'
import { readTextFile } from '../common/read-text.ts'
import { check, FaultsError, type Written } from './check.ts'

const MAX_MIB = 1
const MAX_DEPTH = 100

const ADVICE: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'Indent with spaces, since YAML allows no tabs there',
  MULTIPLE_DOCS: 'A second document begins here. Remove the "---"',
  BLOCK_AS_IMPLICIT_KEY: 'Check the indentation here, and put quotes round a value that holds ": "'
}

/** What pasting leaves behind, and the parser's own message would not name. */
const PASTED: Array<[RegExp, string]> = [
  [/^\s*```/, 'Remove the ``` lines, which are Markdown'],
  [/^\s*\/\//, 'A comment begins with #, not //'],
  [/^ *\u00A0|:\u00A0/, 'This line has a no-break space, as text from a web page may. Type a plain one']
]

/** The library builds a document by recursion, and an overflow there can abort the process. */
function isTooDeep(text: string): boolean {
  const parser = new Parser()
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme))
    if (parser.stack.length > MAX_DEPTH) return true
  }
  return false
}

/** The library's own check compares every key with every other. */
function offsetOfRepeatedKey(document: Document): number | undefined {
  let offset: number | undefined
  visit(document, {
    Map(_key, { items }) {
      const seen = new Set<unknown>()
      for (const key of items.map((pair) => pair.key).filter(isScalar)) {
        if (seen.has(key.value)) offset ??= key.range?.[0]
        seen.add(key.value)
      }
    }
  })
  return offset
}

const indexes = new WeakMap<YAMLMap, Map<unknown, Pair>>()

function pairOf(map: YAMLMap, key: PropertyKey): Pair | undefined {
  if (!indexes.has(map))
    indexes.set(map, new Map(map.items.map((pair) => [isScalar(pair.key) && pair.key.value, pair])))
  return indexes.get(map)?.get(key)
}

/** Goes as far along the path as the document does. */
function follow(document: Document, path: Path): { offset: number; node: unknown } {
  let node: unknown = document.contents
  let offset = document.contents?.range?.[0] ?? 0
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document)
    // One value may stand for a list of one.
    if (step === 0 && !isSeq(node)) continue
    const pair = isMap(node) ? pairOf(node, step) : undefined
    node = isSeq(node) ? node.items[step as number] : pair?.value
    const start = pair?.key ?? node
    if (isNode(start)) offset = start.range?.[0] ?? offset
  }
  return { offset, node: isAlias(node) ? node.resolve(document) : node }
}

/** An empty file is an empty mapping. */
export function parseYaml(given: string, name: string): Written {
  // In YAML a lone CR ends a line, but the library reads on, so that a comment would swallow the file.
  const text = given.replaceAll(/\r(?!\n)/g, '\n')
  if (isTooDeep(text)) throw new FaultsError([`${name}: It is nested more than ${MAX_DEPTH} levels deep.`])
  const lineCounter = new LineCounter()
  const placeAt = (offset: number) => `${name}:${Object.values(lineCounter.linePos(offset)).join(':')}`
  // A pretty error would quote the line, which may hold a secret.
  const options = { lineCounter, prettyErrors: false, merge: true, stringKeys: true, uniqueKeys: false }
  const document = parseDocument(text, options)
  // What follows the first fault of syntax is mostly its echo.
  const [fault] = [...document.errors, ...document.warnings]
  if (fault) {
    const line = text.split('\n')[lineCounter.linePos(fault.pos[0]).line - 1] ?? ''
    const advice = PASTED.find(([pattern]) => pattern.test(line))?.[1] ?? ADVICE[fault.code] ?? fault.message
    throw new FaultsError([`${placeAt(fault.pos[0])}: ${advice}.`])
  }
  const repeated = offsetOfRepeatedKey(document)
  if (repeated !== undefined) throw new FaultsError([`${placeAt(repeated)}: This key is given twice.`])
  let value: unknown
  try {
    value = document.toJS() ?? {}
  } catch (error) {
    throw new FaultsError([`${name}: ${messageOf(error)}.`])
  }
  return {
    value,
    placeOf: (path) => placeAt(follow(document, path).offset),
    spellingOf(path) {
      const { node } = follow(document, path)
      return isScalar(node) ? node.source : undefined
    }
  }
}

export async function openYamlFile(file: string): Promise<Written> {
  return parseYaml(await readTextFile(file, MAX_MIB), file)
}

/** Throws a `UsageError` that lists the faults. With `z.strictObject`, a misspelt key is told the likely one. */
export async function readYamlFile<Schema extends z.ZodType>(file: string, schema: Schema): Promise<z.output<Schema>> {
  return check(schema, await openYamlFile(file))
}
