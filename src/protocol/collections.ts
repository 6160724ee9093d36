/** Sets a key of a map that holds at most so many, giving up the one that was first set. */
export function setWithin<Key, Value>(most: number, map: Map<Key, Value>, key: Key, value: Value): void {
  if (map.set(key, value).size > most) map.delete(map.keys().next().value!)
}

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>()
  for (const item of items) {
    const key = keyOf(item)
    if (!groups.get(key)?.push(item)) groups.set(key, [item])
  }
  return groups
}
