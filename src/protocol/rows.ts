/** Objects stored as arrays of their values, for records that are written too often to spell out their field names. */
import { z } from 'zod'
import { pack, unpack } from './codec.ts'

export interface Row<Shape extends z.ZodRawShape> {
  schema: z.ZodType<z.infer<z.ZodObject<Shape>>>
  write(value: z.infer<z.ZodObject<Shape>>): unknown[] | Uint8Array
}

/** The order of `shape` is the stored format: add fields only at its end. `nested` has the fields that are rows too. */
export function rowOf<Shape extends z.ZodRawShape>(
  shape: Shape,
  nested: { [Name in keyof Shape]?: Row<any> } = {}
): Row<Shape> {
  const names = Object.keys(shape)
  const fields = new Map(names.map((name, at) => [name, { at, inner: nested[name] }]))
  const read = (row: unknown) => {
    if (!Array.isArray(row)) return undefined
    const value: Record<string, unknown> = {}
    for (let at = 0; at < row.length && at < names.length; at++) if (row[at] !== null) value[names[at]!] = row[at]
    return value
  }
  return {
    schema: z.preprocess(read, z.object(shape)),
    write(value) {
      const row: unknown[] = []
      for (const name in value) {
        const field = value[name]
        if (field === undefined) continue
        const { at, inner } = fields.get(name)!
        while (row.length < at) row.push(null)
        row[at] = inner ? inner.write(field as never) : field
      }
      return row
    }
  }
}

/** For an object that many records share, and that never changes: it is encoded once, and stored as those bytes. */
export function sharedRow<Shape extends z.ZodRawShape>(row: Row<Shape>): Row<Shape> {
  const encoded = new WeakMap<object, Uint8Array>()
  return {
    schema: z.preprocess((bytes) => (bytes instanceof Uint8Array ? unpack(bytes) : undefined), row.schema),
    write(value) {
      if (!encoded.has(value)) encoded.set(value, pack(row.write(value)))
      return encoded.get(value)!
    }
  }
}
