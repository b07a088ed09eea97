type Letters<Text> = Text extends `${infer First}${infer Rest}` ? First | Letters<Rest> : never
type Starts<Text> = '' | (Text extends `${infer First}${infer Rest}` ? `${First}${Starts<Rest>}` : never)
type Letter = Letters<'abcdefghijklmnopqrstuvwxyz_'>

/** Every name that stops short of one of `Name`, or strays from it. */
type Misspelt<Name> =
  Exclude<Starts<Name>, Name> | `${Exclude<`${Starts<Name>}${Letter}`, Starts<Name>>}${string}`

/**
 * An object with no other fields. Fastify infers a route's config type from the value, so the compiler's own
 * check for unknown fields never applies there.
 */
export type Closed<Fields> = Fields & { [Name in Misspelt<keyof Fields>]?: never }
