/** Gives each node a network namespace, and routes between them in this process's own, where it can drop packets. */
import { execFileSync } from 'node:child_process'

const run = (line, input) => execFileSync(line.split(' ')[0], line.split(' ').slice(1), { input })

export function startRouter() {
  // `ip netns` keeps its names there. This process has mounts of its own.
  run('mount -t tmpfs none /run')
  run('tee /proc/sys/net/ipv4/ip_forward', '1')
}

/** `enter` begins a command line that runs there. */
export function addHost(index) {
  const [name, ip, gateway] = [`host${index}`, `10.0.${index}.2`, `10.0.${index}.1`]
  const enter = ['nsenter', `--net=/run/netns/${name}`]
  run(
    'ip -batch -',
    `netns add ${name}
    link add ${name} up type veth peer name eth0 netns ${name}
    address add ${gateway}/24 dev ${name}\n`
  )
  run(
    `${enter.join(' ')} ip -batch -`,
    `link set lo up
    link set eth0 up
    address add ${ip}/24 dev eth0
    route add default via ${gateway}\n`
  )
  return { ip, enter }
}

/** No packet passes between these addresses and the rest, and nobody is told. */
export function cutOff(ips) {
  const side = `{ ${ips.join(', ')} }`
  const rules = `ip saddr ${side} ip daddr != ${side} drop; ip daddr ${side} ip saddr != ${side} drop;`
  run('nft -f -', `table ip split { chain forward { type filter hook forward priority filter; ${rules} }; }`)
}

export const heal = () => run('nft delete table ip split')
