import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { sum } from 'simple-statistics'
import { smallLoad } from './echo.js'
import { figure, MB, table } from './format.js'

const SAMPLES = 10

// How many MB the second half may stand above the first. Over half a million calls, 2 MB is a leak of 4 bytes a call.
const ALLOWED_MB = { rss: 20, heap: 2, disk: 8 }

/** A peak, as V8's heap and LevelDB's 4 MB logs rise and fall. The second highest, as one spike is no leak. */
const heightOf = (values) => values.toSorted((a, b) => b - a)[1]

function folderSize(dir) {
  // LevelDB may delete a file between the listing and the stat.
  const sizeOf = (file) => statSync(join(dir, file), { throwIfNoEntry: false })?.size ?? 0
  return sum(readdirSync(dir, { recursive: true }).map(sizeOf))
}

export const level = {
  async measure(lab, { calls }) {
    const dirOf = (role) => join(lab.dir, role)
    const pair = await lab.pair('reach', {
      execArgv: () => ['--expose-gc'],
      settings: (role) => ({ dir: dirOf(role) })
    })
    const step = Math.ceil(calls / SAMPLES)
    const samples = []
    for (let i = 0; i < SAMPLES; i++) {
      await pair.client.ask('drive', { ...smallLoad, calls: step })
      const sample = {}
      for (const role of ['server', 'client']) {
        sample[role] = { ...(await pair[role].ask('memory')), disk: folderSize(dirOf(role)) }
      }
      samples.push(sample)
    }

    const series = ['server', 'client'].flatMap((role) =>
      Object.entries(ALLOWED_MB).map(([gauge, allowedMB]) => {
        const valuesMB = samples.map((sample) => sample[role][gauge] / MB)
        const growthMB = heightOf(valuesMB.slice(SAMPLES / 2)) - heightOf(valuesMB.slice(0, SAMPLES / 2))
        return { role, gauge, valuesMB, growthMB, allowedMB, level: growthMB <= allowedMB }
      })
    )
    return { step, series, level: series.every((one) => one.level) }
  },

  render({ step, series, level: allLevel }) {
    const row = (title, cell) => [title, ...series.map(cell)]
    const rows = [
      ...series[0].valuesMB.map((_, i) => row(figure((i + 1) * step), (one) => one.valuesMB[i].toFixed(1))),
      row('growth', (one) => one.growthMB.toFixed(1)),
      row('allowed', (one) => one.allowedMB.toFixed(1)),
      row('level', (one) => (one.level ? 'yes' : 'NO'))
    ]
    const header = row('calls', (one) => `${one.role} ${one.gauge}`)
    return (
      `${table(header, rows)}\n\n` +
      `In MB; heap is after a forced GC. Growth is the second highest sample of the later half, less that of the earlier.\n` +
      `Memory and disk are ${allLevel ? 'level' : 'NOT LEVEL'}.`
    )
  }
}
