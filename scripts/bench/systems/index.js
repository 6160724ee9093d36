// Each module exports two functions, which run in separate processes:
//   serve(settings)   => { address?, close? }
//   connect(settings) => { operations: { [name]: async (input) => reply }, close? }
// A system takes part in the cases whose operation it has.
import { startNatsServer } from './nats-server.js'

export const systems = {
  reach: { label: 'Agent-Reach', module: 'reach.js', encrypted: true },
  nats: { label: 'NATS, TLS', module: 'nats.js', encrypted: true, startBroker: startNatsServer },
  'moleculer-aes': { label: 'Moleculer, AES', module: 'moleculer.js', encrypted: true, settings: { aes: true } },
  grpc: { label: 'grpc-js, TLS', module: 'grpc.js', encrypted: true },
  'a2a-https': { label: 'A2A SDK, HTTPS', module: 'a2a.js', encrypted: true, settings: { secure: true } },
  moleculer: { label: 'Moleculer (unencrypted)', module: 'moleculer.js' },
  a2a: { label: 'A2A SDK, HTTP (unencrypted)', module: 'a2a.js' },
  http: { label: 'plain HTTP', module: 'http.js' }
}
