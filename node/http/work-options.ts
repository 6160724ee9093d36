/** The library's options, from a request's query and headers. They are read off the library's own schemas. */
import { z } from 'zod'
import type { Request } from './api.ts'
import { checked, decodeQuery, headerOf, nameOf, wrongOption } from './requests.ts'

const TRACEPARENT =
  /^(?!ff)(?<version>[0-9a-f]{2})-(?<trace>(?!0{32})[0-9a-f]{32})-(?<span>(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(?<more>-.*)?$/

/** W3C Trace Context has a wrong header ignored, and lets a later version add fields. */
function fieldsOf(traceparent: string): { trace?: string; span?: string } {
  const fields = TRACEPARENT.exec(traceparent)?.groups ?? {}
  return fields.version === '00' && fields.more !== undefined ? {} : fields
}

const traceIdOf = (traceparent: string) => fieldsOf(traceparent).trace

/** The draft standard has the key in quotes, and most clients send it bare. */
function keyOf(header: string): string {
  // Clients encode other characters in different ways, so one key could pass for two.
  if (/[^ -~]/.test(header)) throw wrongOption('An Idempotency-Key must be ASCII. Give any other key as `?key=`.')
  return /^"(.*)"$/.exec(header)?.[1]!.replaceAll(/\\(["\\])/g, '$1') ?? header
}

const HEADERS = [
  { name: 'Idempotency-Key', option: 'key', read: keyOf, about: 'A repeated key gives the first result.' },
  { name: 'traceparent', option: 'traceId', read: traceIdOf, about: 'The W3C trace to join.' },
  { name: 'Reach-Parent', option: 'parent', read: String, about: 'The `parent` of the job that this is done for.' }
].map((header) => ({ ...header, field: header.name.toLowerCase() }))

const intent = z.string().min(1).describe('Words that say what to do, in place of a capability.')

/** Callbacks and signals have no form in a query. */
function isData(option: z.core.$ZodType): boolean {
  return option instanceof z.ZodOptional ? isData(option.unwrap()) : !(option instanceof z.ZodCustom)
}

const dataOptions = ({ shape }: z.ZodObject) =>
  Object.fromEntries(Object.entries<z.ZodType>(shape).filter(([, option]) => isData(option)))

/** Reads one kind of work: `library` has the options of the library's method, and `Own` those of the route. */
export class WorkOptions<Own extends z.ZodRawShape> {
  readonly query: z.ZodObject
  /** For a path with no name in it, if the method takes an intent. */
  readonly queryWithIntent: z.ZodObject | undefined
  readonly headers: Record<string, string>
  private readonly own: z.ZodObject<Own>
  private readonly ownDefaults: z.output<z.ZodObject<Own>>

  constructor(library: z.ZodObject, own: Own, { takesIntent = true } = {}) {
    this.own = z.object(own)
    this.ownDefaults = this.own.parse({})
    this.query = z.strictObject({ ...dataOptions(library), ...own })
    this.queryWithIntent = takesIntent ? this.query.extend({ intent }) : undefined
    const taken = HEADERS.filter(({ option }) => option in library.shape)
    this.headers = Object.fromEntries(taken.map(({ name, about }) => [name, about]))
  }

  /** The library checks `options`, and so gets them as they were given. */
  read(request: Request): { target: any; options: Record<string, any>; own: z.output<z.ZodObject<Own>> } {
    let target: unknown = nameOf(request)
    let options: Record<string, any> = {}
    let own = this.ownDefaults
    const intentQuery = target === '' ? this.queryWithIntent : undefined
    if (intentQuery || request.url.includes('?')) {
      const query = intentQuery ?? this.query
      options = decodeQuery(query, request)
      if (intentQuery && options.intent === undefined)
        throw wrongOption('The path must end in the name of a capability, unless the query has an `intent`.')
      checked(query, options, 'The query')
      own = this.own.parse(options)
      if (intentQuery) target = { intent: options.intent }
      for (const name of ['intent', ...Object.keys(this.own.shape)]) delete options[name]
    }
    for (const { name, field, option, read } of HEADERS) {
      const header = headerOf(request, field)
      // Ignoring a key would let work run twice, so the library gets it, and refuses it where it does not apply.
      const value = header === undefined || (option !== 'key' && !(name in this.headers)) ? undefined : read(header)
      if (value === undefined) continue
      if (option !== 'traceId' && (options[option] ?? value) !== value)
        throw wrongOption(`The query's \`${option}\` and the header ${name} differ. Give only one.`)
      options[option] ??= value
      if (option === 'traceId' && options.traceId === value) options.parentSpan ??= fieldsOf(header!).span
    }
    return { target, options, own }
  }
}
