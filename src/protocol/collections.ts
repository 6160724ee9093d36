/** Sets a key of a map that holds at most so many, giving up the one that was first set. */
export function setWithin<Key, Value>(most: number, map: Map<Key, Value>, key: Key, value: Value): void {
  if (map.set(key, value).size > most) map.delete(map.keys().next().value!)
}

/** For messages, as in "a, b and 3 more". */
export function listUpTo(most: number, items: readonly string[], separator = ', '): string {
  return items.slice(0, most).join(separator) + (items.length > most ? ` and ${items.length - most} more` : '')
}
