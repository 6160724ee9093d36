// An agent that holds a WebSocket to its sidecar.
import { provideOverSocket } from '../systems/http.js'
import { handlers } from './work.js'

export async function serve({ prefix, ...settings }) {
  const names = Object.keys(handlers).map((name) => prefix + name)
  const say = await provideOverSocket(settings, names, async ({ type, job, capability, input }) => {
    if (type !== 'job') return
    const progress = (value) => say({ type: 'progress', job, value })
    say({ type: 'result', job, value: await handlers[capability.slice(prefix.length)](input, { progress }) })
  })
  return {}
}
