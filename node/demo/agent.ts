/** The process of one demo agent. */
import { createNode } from 'agent-reach'
import { roles, type Role } from './roles.ts'

// The channel closes however the parent ends, even by SIGKILL. It may have closed while the library was loading.
process.on('disconnect', () => process.exit())
if (!process.connected) process.exit()

const [role, name] = process.argv.slice(2) as [Role, string]
roles[role](await createNode({ name }))
process.send?.('ready')
