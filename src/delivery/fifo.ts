export interface Place<T> {
  readonly item: T
  readonly queue: Fifo<T>
  previous: Place<T> | undefined
  next: Place<T> | undefined
}

/** A queue that anything can leave in constant time. A `Set` slows down as its front is deleted. */
export class Fifo<T> {
  size = 0
  private head: Place<T> | undefined
  private tail: Place<T> | undefined

  get first(): T | undefined {
    return this.head?.item
  }

  add(item: T, atFront = false): Place<T> {
    const place: Place<T> = {
      item,
      queue: this,
      previous: atFront ? undefined : this.tail,
      next: atFront ? this.head : undefined
    }
    if (place.previous) place.previous.next = place
    else this.head = place
    if (place.next) place.next.previous = place
    else this.tail = place
    this.size++
    return place
  }

  /** At most once for each place. */
  remove(place: Place<T>): void {
    const { previous, next } = place
    // Or a place that had grown old would keep every later one from the quick collections.
    place.previous = place.next = undefined
    if (previous) previous.next = next
    else this.head = next
    if (next) next.previous = previous
    else this.tail = previous
    this.size--
  }

  toArray(): T[] {
    const items: T[] = []
    for (let place = this.head; place; place = place.next) items.push(place.item)
    return items
  }
}
