/** What libp2p takes for granted and Node 20 lacks. */

function withResolvers<T>() {
  let resolve!: (value: T | PromiseLike<T>) => void
  let reject!: (reason?: unknown) => void
  const promise = new Promise<T>((...settlers) => ([resolve, reject] = settlers))
  return { promise, resolve, reject }
}

if (typeof Promise.withResolvers !== 'function') Promise.withResolvers = withResolvers
