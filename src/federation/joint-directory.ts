import type { Catalog } from '../discovery/catalog.ts'
import type { Manifest } from '../protocol/records.ts'
import type { Directory, Known } from '../routing/directory.ts'
import type { Relation } from './relation.ts'

/** The catalog and the partners' nodes as one. */
export class JointDirectory implements Directory {
  readonly want: Directory['want']
  private readonly catalog: Catalog
  private readonly relations: ReadonlyMap<string, Relation>
  private readonly listeners: Array<Parameters<Directory['onChange']>[0]> = []

  constructor(catalog: Catalog, relations: ReadonlyMap<string, Relation>, want: Directory['want']) {
    this.catalog = catalog
    this.relations = relations
    this.want = want
  }

  get(id: string): Known | undefined {
    return this.relationWith(id)?.nodes.get(id) ?? this.catalog.get(id)
  }

  listed(): Known[] {
    const listed: Known[] = this.catalog.listed()
    for (const { nodes } of this.relations.values()) listed.push(...nodes.listed())
    return listed
  }

  onChange(listener: Parameters<Directory['onChange']>[0]): void {
    this.catalog.onChange(listener)
    this.listeners.push(listener)
  }

  holdContact(id: string): () => void {
    return (this.relationWith(id)?.nodes ?? this.catalog).holdContact(id)
  }

  announce(entry: Known, before: Manifest | undefined): void {
    for (const listener of this.listeners) listener(entry, before)
  }

  /** Nothing, for a teammate. A data folder can move between teams, so one that is listed counts before one that was. */
  relationWith(id: string): Relation | undefined {
    if (this.relations.size === 0 || this.catalog.get(id)?.listed) return undefined
    const knowing = [...this.relations.values()].filter(({ nodes }) => nodes.get(id))
    return knowing.find(({ nodes }) => nodes.get(id)!.listed) ?? knowing[0]
  }
}
