/** The conductor's hold on one node, through all its processes. It has what the test network's `Views` reads. */
import { spawn } from 'node:child_process'
import { EventEmitter, once } from 'node:events'
import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { sum } from '../scale/report.js'

const ESTABLISHED = '01'

export class Member {
  state = 'down'
  #lives = 0
  #asked = 0
  #parts
  #child
  #replies

  constructor(plan, parts) {
    Object.assign(this, plan, { plan, who: { node: plan.name, agent: plan.agent } })
    this.#parts = parts
  }

  async start() {
    const { run, recorder, host, invite } = this.#parts
    if (this.#lives++ > 0) this.#record('restart')
    const setting = JSON.stringify({ run, member: this.plan, life: this.#lives })
    const [program, ...args] = [...host.enter, process.execPath, '--expose-gc', '--heapsnapshot-signal=SIGUSR2']
    this.#child = spawn(program, [...args, join(import.meta.dirname, 'agent.js'), setting], {
      cwd: run.folder,
      env: { PATH: process.env.PATH, REACH_HOME: `${this.dir}-home`, REACH_INVITE: invite },
      stdio: ['ignore', 'inherit', 'inherit', 'ipc']
    })
    const replies = (this.#replies = new EventEmitter())
    this.#child.on('message', ({ id, value }) => replies.emit(id, value))
    this.#child.on('exit', (code, signal) => {
      if (this.state !== 'killed') throw new Error(`${this.name} ended by itself, with ${signal ?? code}.`)
    })
    this.state = 'starting'
    await once(replies, 'ready')
    Object.assign(this, await this.ask('hello'), { state: 'running' })
    recorder.namesById.set(this.id, this.name)
  }

  /** Never settles if the process is killed first. */
  async ask(command, argument) {
    const id = String(++this.#asked)
    this.#child.send({ id, command, argument })
    return (await once(this.#replies, id))[0]
  }

  unwatched = { find: () => this.ask('find') }

  async kill() {
    this.state = 'killed'
    this.#child.kill('SIGKILL')
    await once(this.#child, 'exit')
    this.#record('crash')
  }

  freeze() {
    this.state = 'frozen'
    this.#record('freeze')
    this.#child.kill('SIGSTOP')
  }

  thaw() {
    this.#child.kill('SIGCONT')
    this.#record('thaw')
    this.state = 'running'
  }

  async sample() {
    const proc = `/proc/${this.#child.pid}`
    const sockets = readFileSync(`${proc}/net/tcp`, 'utf8')
      .split('\n')
      .map((line) => line.trim().split(/ +/))
    const sizeOf = (file) => statSync(join(this.dir, file), { throwIfNoEntry: false })?.size ?? 0
    return {
      node: this.name,
      life: this.#lives,
      at: this.#parts.recorder.now,
      fds: readdirSync(`${proc}/fd`).length,
      connections: sockets.filter((fields) => fields[3] === ESTABLISHED).map(([, near, far]) => `${near} ${far}`),
      diskBytes: sum(readdirSync(this.dir, { recursive: true }).map(sizeOf)),
      ...(await this.ask('sample'))
    }
  }

  #record(kind) {
    this.#parts.recorder.fault({ kind, text: `${kind} ${this.name}`, nodes: [this.name] })
  }
}
