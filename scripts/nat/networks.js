// Two private networks, each behind a router that masquerades, and a public one between them. All of it lies in
// namespaces that are made here: no link, route or rule of the machine's own is touched.
//
//   left 10.1.0.2 - left-router 198.18.1.2 - 198.18.1.1 public 198.18.2.1 - 198.18.2.2 right-router - 10.2.0.2 right
import { execFileSync } from 'node:child_process'

export const RELAY_IP = '198.18.0.1'
export const TCP_PORT = 4001
export const WEB_PORT = 80

/** The right network lets only HTTP out. */
export const SIDES = {
  left: { number: 1, letsOut: '' },
  right: { number: 2, letsOut: `tcp dport ${WEB_PORT}` }
}

export const privateIp = (side) => `10.${SIDES[side].number}.0.2`

const rules = (letsOut) => `
table ip router {
  chain forward {
    type filter hook forward priority filter; policy drop;
    ct state established,related accept
    iifname "lan" oifname "wan" ${letsOut} accept
  }
  chain input { type filter hook input priority filter; policy drop; }
  chain postrouting { type nat hook postrouting priority srcnat; oifname "wan" masquerade random; }
}`

export class Networks {
  #made = []

  /** The command line that runs `command` in one of the namespaces. */
  within(place, ...command) {
    return ['ip', 'netns', 'exec', this.#nameOf(place), ...command]
  }

  build() {
    this.#add('public', { forwards: true })
    this.#ip('public', `address add ${RELAY_IP}/32 dev lo`)
    for (const [side, { number, letsOut }] of Object.entries(SIDES)) {
      const router = `${side}-router`
      this.#add(side)
      this.#add(router, { forwards: true })
      this.#wire([router, 'wan', `198.18.${number}.2`], ['public', side, `198.18.${number}.1`])
      this.#wire([side, 'eth0', privateIp(side)], [router, 'lan', `10.${number}.0.1`])
      // Packets for the private address do arrive at its router, so it is the rules that hide it.
      this.#ip('public', `route add 10.${number}.0.0/24 via 198.18.${number}.2`)
      this.nft(router, rules(letsOut))
    }
  }

  nft(place, input) {
    this.#run(place, ['nft', '-f', '-'], { input })
  }

  /** The bytes that have entered the public network from one side. */
  bytesFrom(side) {
    return Number(this.#run('public', ['cat', `/sys/class/net/${side}/statistics/rx_bytes`]))
  }

  remove() {
    for (const name of this.#made.splice(0)) execFileSync('ip', ['netns', 'delete', name])
  }

  #nameOf(place) {
    return `reach-${process.pid}-${place}`
  }

  #add(place, { forwards = false } = {}) {
    execFileSync('ip', ['netns', 'add', this.#nameOf(place)])
    this.#made.push(this.#nameOf(place))
    this.#ip(place, 'link set lo up')
    if (forwards) this.#run(place, ['tee', '/proc/sys/net/ipv4/ip_forward'], { input: '1' })
  }

  /** The second end is the first one's gateway. */
  #wire(near, far) {
    this.#ip(near[0], `link add name ${near[1]} type veth peer name ${far[1]} netns ${this.#nameOf(far[0])}`)
    for (const [place, device, ip] of [near, far]) {
      this.#ip(place, `address add ${ip}/24 dev ${device}`)
      this.#ip(place, `link set dev ${device} up`)
    }
    this.#ip(near[0], `route add default via ${far[2]}`)
  }

  #ip(place, line) {
    this.#run(place, ['ip', ...line.split(' ')])
  }

  #run(place, command, options) {
    const [program, ...args] = this.within(place, ...command)
    return execFileSync(program, args, { encoding: 'utf8', ...options })
  }
}
