const LANES = 3

/** An `it` for tests that share no state. They run a few at a time, as each mostly waits for a process to start. */
export function sideBySide() {
  const tests = []
  const runs = []
  function startAll() {
    for (const test of tests) {
      const turn = runs.length < LANES ? Promise.resolve() : runs.at(-LANES)
      runs.push(
        turn.then(test).then(
          () => undefined,
          (error) => ({ error })
        )
      )
    }
  }
  return (title, test) => {
    const number = tests.push(test) - 1
    it(title, async () => {
      if (runs.length === 0) startAll()
      const failed = await runs[number]
      if (failed) throw failed.error
    })
  }
}
