import { criteriaOf, type Criteria } from './criteria.ts'
import type { Route } from './route.ts'

/** Which providers will do. Calls that want the same wait in one line. */
export interface Want {
  readonly capability: string
  readonly to: string | undefined
  readonly criteria: Criteria | undefined
  /** The newest offer that has refused the call's input. */
  readonly outgrown: Pick<Route['offer'], 'name' | 'version'> | undefined
  readonly idempotentOnly: boolean
  /** The instance that has the call's key. */
  readonly holder: string | undefined
  /** It has an affinity key, so it does not move for a provider's health. */
  readonly isSticky: boolean
  /** Providers whose slots are held by the call's own ancestors. */
  readonly except: readonly string[] | undefined
  /** This node, for a nested call once it has been drained: it serves its own handlers, or they could not finish. */
  readonly drained: string | undefined
  /**
   * `slot`: a free one. `queue`: room to wait at the provider. `link`: a provider however busy, as it may have the
   * answer. `routes`: only who provides.
   */
  readonly needs: 'slot' | 'queue' | 'link' | 'routes'
}

export function wantOf(capability: string, { to, criteria }: Partial<Pick<Want, 'to' | 'criteria'>>): Want {
  return {
    capability,
    to,
    criteria,
    outgrown: undefined,
    idempotentOnly: false,
    holder: undefined,
    isSticky: false,
    except: undefined,
    drained: undefined,
    needs: 'slot'
  }
}

export function takesWork({ offer: { unavailable }, peer }: Route, { drained }: Want): boolean {
  return !unavailable || (peer === drained && unavailable.state === 'draining')
}

/** The holder may have the answer already, so it is asked whatever the options say and however it fares. */
export function isInquiry({ holder, needs }: Want): boolean {
  return holder !== undefined && needs === 'link'
}

/** The same for wants that the same providers match. */
export function matchNameOf(want: Want): string {
  const { to, criteria, outgrown, idempotentOnly, holder, except, drained } = want
  if ((to ?? outgrown ?? holder ?? except ?? drained) === undefined && !idempotentOnly) return criteria?.name ?? ''
  const newer = outgrown && `${outgrown.name}@${outgrown.version}`
  return `${to} ${idempotentOnly} ${holder} ${isInquiry(want)} ${except?.join()} ${drained} ${newer} ${criteria?.name}`
}

/** The want as it applies to one of its fallbacks. A range of versions speaks of the first capability alone. */
export function forCapability(want: Want, capability: string): Want {
  if (capability === want.capability) return want
  const criteria = criteriaOf({ ...want.criteria?.options, version: undefined, fallback: undefined })
  return { ...want, capability, criteria }
}

export function withoutConstraints(want: Want): Want {
  return { ...want, criteria: criteriaOf({ fallback: want.criteria?.options.fallback }), outgrown: undefined }
}

/** The want, and then each of its fallbacks. */
export function tiersOf(want: Want): Want[] {
  const names = new Set([want.capability, ...(want.criteria?.options.fallback ?? [])])
  return Array.from(names, (name) => forCapability(want, name))
}
