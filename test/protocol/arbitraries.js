import fc from 'fast-check'

/** The seed is fixed, so that a failure is the code's and not the day's. */
export function holds(arbitraries, check, numRuns = 300) {
  return fc.assert(
    fc.property(...arbitraries, (...values) => void check(...values)),
    { seed: 1, numRuns }
  )
}

const awkwardUnit = fc.constantFrom('a', 'é', '€', '😀', '\0', '\ufeff', '\ufffd', '\ud800', '\udfff')

export const texts = fc.oneof(
  fc.string(),
  fc.string({ unit: 'binary', maxLength: 100, size: 'max' }),
  fc.string({ unit: awkwardUnit, maxLength: 80, size: 'max' })
)

const keys = fc.oneof(
  texts,
  fc.constantFrom('__proto__', '__proto_', 'constructor', 'toJSON', 'hasOwnProperty', 'length', 'then', '0', '')
)

/** All that a call can carry. */
export const values = fc.letrec((tie) => ({
  value: fc.oneof(
    { depthSize: 'small', maxDepth: 4 },
    fc.oneof(
      fc.constantFrom(null, undefined, true, false, -0, 2n ** 63n, -(2n ** 63n)),
      fc.maxSafeInteger(),
      fc.integer(),
      fc.double(),
      fc.bigInt(),
      fc.uint8Array(),
      texts
    ),
    fc.array(tie('value'), { maxLength: 5 }),
    fc.array(fc.tuple(keys, tie('value')), { maxLength: 5 }).map(Object.fromEntries)
  )
})).value

/** Leans towards the bytes that begin MessagePack's containers and extensions. */
const tellingByte = fc.oneof(fc.nat(255), fc.integer({ min: 0xc0, max: 0xdf }), fc.constantFrom(0x72, 0x81, 0x91, 0xff))

export const junk = fc.array(tellingByte, { maxLength: 60, size: 'max' }).map((bytes) => Uint8Array.from(bytes))

const edit = fc.record({ at: fc.nat(), remove: fc.nat(2), insert: fc.array(tellingByte, { maxLength: 2 }) })

/** Bytes from `originals` with a few edits, and never the same as before. */
export function mutated(originals) {
  return fc
    .tuple(originals, fc.array(edit, { minLength: 1, maxLength: 3 }))
    .map(([original, edits]) => {
      const bytes = [...original]
      for (const { at, remove, insert } of edits) bytes.splice(at % (bytes.length + 1), remove, ...insert)
      return { original, bytes: Uint8Array.from(bytes) }
    })
    .filter(({ original, bytes }) => Buffer.compare(original, bytes) !== 0)
    .map(({ bytes }) => bytes)
}
