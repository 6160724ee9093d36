const KiB = 1024
const MiB = 1024 * KiB

export const SECOND = 1000
export const MINUTE = 60 * SECOND
export const HOUR = 60 * MINUTE
export const DAY = 24 * HOUR

/** Nodes with different wire versions refuse each other in the handshake. */
export const WIRE_VERSION = 1
export const STORE_VERSION = 1

export const limits = {
  payloadBytes: 16 * MiB,
  nesting: 128,
  /** One message on a channel. Larger payloads travel in pieces. */
  messageBytes: 1 * MiB,
  keyLength: 1024,
  errorMessageLength: 2000,
  errorDetailsBytes: 16 * KiB,
  errorCauses: 8,
  /** Under the 24.8 days that a timer can hold. */
  timeoutMs: 20 * DAY,
  attempts: 100,
  fallbacks: 8,
  chainDepth: 16,
  /** Updates on their way to one reader. Past this, `ctx.progress` makes the handler wait. */
  updateWindowBytes: 1 * MiB,
  /** Past this, a handler that does not await `ctx.progress` fails. */
  unreadUpdateBytes: 64 * MiB,
  openQuestions: 64,
  /** Unfinished tasks wait in one lane per capability, priority and `to`, or per affinity key. */
  taskLanes: 20_000,

  /** Calls that one node has begun and not finished, and their inputs. */
  openCalls: 100_000,
  openCallBytes: 512 * MiB,
  exchangesPerLink: 4096,
  /** Work that waits at a provider, per capability. */
  queuedJobs: 1024,
  /** Inputs that a provider holds, queued or running. */
  heldInputBytes: 512 * MiB,
  /** Results that one caller has yet to take. */
  unconfirmedBytes: 64 * MiB,
  /** Callers that a provider remembers. */
  sessions: 8192,

  /** Events that wait at their publisher: for one subscription, and for all. */
  eventQueueBytes: 16 * MiB,
  allEventQueuesBytes: 256 * MiB,

  /** Records signed by the team's key: the size of one, and the count and size of all. Revocations always fit. */
  teamRecordBytes: 768 * KiB,
  teamRecords: 50_000,
  allTeamRecordBytes: 64 * MiB,
  keyRotations: 64,
  /** Names in an invite's list of what it may provide, or call. */
  invitePatterns: 32,
  /** Manifests of one invite that a catalog holds, besides those of the instances that it may have. */
  departedPerInvite: 2000,
  catalogBytesPerInvite: 32 * MiB,
  /** Connections that have yet to prove their membership. */
  handshakes: 512,
  connections: 4096,
  relay: {
    /** Relays in one node's addresses. */
    perNode: 4,
    /** At one relay, for its own team. */
    reservations: 2048,
    circuits: 8192,
    /** To one node, and from one, through one relay. */
    circuitsPerNode: 512,
    /** The members that a relay names to a node for which any will do. */
    introductions: 3
  },

  catalogNodes: 20_000,
  catalogBytes: 128 * MiB,
  manifestBytes: 256 * KiB,
  capabilitiesPerNode: 1000,
  addressesPerNode: 16,
  descriptionLength: 4096,
  aliases: 16,
  /** Why a provider is not ready. */
  reasonLength: 200,
  openIntents: 10_000,
  queryLength: 4096,
  embeddingDimensions: 16_384,
  /** The vectors of all capabilities, at one node. */
  embeddingBytes: 256 * MiB,
  inlineSchemaBytes: 1 * KiB,
  schemaBytes: 1 * MiB,

  policy: {
    rules: 2000,
    namesPerList: 64,
    /** Work that waits for approval at one node: in all, and from one agent or partner. */
    approvals: 1024,
    approvalsPerCaller: 256
  },
  /** Each of: what the team's key and its operators have done, and all else. */
  audit: { entries: 10_000 },

  traces: {
    /** The spans that a node keeps: successes in memory, and on disk failures and tasks, each. */
    recent: 10_000,
    shelved: 5000,
    keptMs: 7 * DAY,
    stepsPerSpan: 48,
    textLength: 600,
    spansPerAnswer: 1000,
    spansPerTrace: 5000
  },
  metrics: { capabilities: 500, unprovidedNames: 50, peers: 1000, deadLetters: 10_000 },
  /** Of each level but debug. */
  logLinesPerSecond: 100,

  partners: 64,
  /** What one partner team can take up at one node. */
  partner: {
    grants: 256,
    ranges: 16,
    connections: 512,
    /** At a relay. */
    reservations: 256,
    circuits: 1024,
    channels: 1024,
    sessions: 1024,
    /** Its calls that are open, or whose answers it has yet to confirm. */
    exchanges: 16_384,
    keyLookupsPerSecond: 20_000,
    /** Its calls that are queued or running, and those of them that wait for one capability. */
    jobs: 4096,
    queuedJobs: 512,
    /** Each of: its inputs held, those still arriving, and the results that it has yet to take. */
    heldBytes: 128 * MiB,
    /** Once the store is this full, it takes nothing more for any partner. */
    storeShare: 0.5,
    nodes: 1024,
    manifestBytes: 16 * MiB,
    /** Its nodes whose addresses are kept on disk. */
    contacts: 32,
    /** Its revocations, keys and grant, which every node of the team stores. */
    records: 20_000,
    recordBytes: 8 * MiB,
    recordsPerMinute: 600
  }
} as const

export const defaults = {
  timeoutMs: 2 * MINUTE,
  attempts: 3,
  backoff: { initialMs: 100, maxMs: 5 * SECOND },
  waitForProviderMs: 2 * SECOND,
  concurrency: 256,
  found: 100,
  minSimilarity: 0.5,
  healthEveryMs: 2 * SECOND,
  healthTimeoutMs: 5 * SECOND,
  graceMs: 10 * SECOND,
  keyRetentionMs: DAY,
  taskTimeoutMs: DAY,
  resultRetentionMs: DAY,
  /** How long past its deadline a provider keeps a task's outcome for a sender that has not come for it. */
  uncollectedMs: 7 * DAY,
  maxStoredBytes: 1024 * MiB,
  inviteLifeMs: 365 * DAY,
  instancesPerInvite: 1000
} as const

export function inMiB(bytes: number): string {
  return `${Number((bytes / MiB).toFixed(2))} MiB`
}
