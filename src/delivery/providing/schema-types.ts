/** How a schema types a handler. */
import type { StandardSchemaV1 } from '@standard-schema/spec'

export type JsonSchema = object | boolean
export type Schema = StandardSchemaV1 | JsonSchema

/** What a handler receives: the schema's output, after any defaults and transforms. */
export type InputOf<S> = S extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<S> : Described<S>
/** What a handler must return. */
export type ResultFor<S> = S extends StandardSchemaV1 ? StandardSchemaV1.InferInput<S> : Described<S>

/** The type that a literal JSON Schema describes, as far as its common keywords go. */
type Described<S> = S extends { const: infer Value }
  ? Value
  : S extends { enum: ReadonlyArray<infer Value> }
    ? Value
    : S extends { type: infer Type }
      ? OfType<Type extends ReadonlyArray<infer One> ? One : Type, S>
      : S extends { anyOf: ReadonlyArray<infer Option> } | { oneOf: ReadonlyArray<infer Option> }
        ? Described<Option>
        : any

interface Scalars {
  string: string
  number: number
  integer: number
  boolean: boolean
  null: null
}

type OfType<Type, S> = Type extends keyof Scalars
  ? Scalars[Type]
  : Type extends 'array'
    ? Array<S extends { items: infer Item } ? Described<Item> : any>
    : Type extends 'object'
      ? S extends { properties: infer Properties }
        ? Fields<Properties, S extends { required: ReadonlyArray<infer Name> } ? Name : never>
        : Record<string, any>
      : any

type Fields<Properties, Needed> = {
  -readonly [Name in keyof Properties as Name extends Needed ? Name : never]: Described<Properties[Name]>
} & { -readonly [Name in keyof Properties as Name extends Needed ? never : Name]?: Described<Properties[Name]> }
