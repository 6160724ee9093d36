/** Markup is made only by the `html` tag, which escapes whatever is put into it. So text stays text. */
import { printable } from '../../terminal.ts'

export class Markup {
  readonly source: string

  constructor(source: string) {
    this.source = source
  }
}

export type Content = Markup | string | number | false | undefined | readonly Content[]

function sourceOf(content: Content): string {
  if (content instanceof Markup) return content.source
  if (content === false || content === undefined) return ''
  if (typeof content === 'number') return String(Number(content.toFixed(2)))
  if (typeof content !== 'string') return content.map(sourceOf).join('')
  return printable(content).replaceAll(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
}

export function html(parts: TemplateStringsArray, ...contents: Content[]): Markup {
  return new Markup(parts.map((part, index) => part + sourceOf(contents[index])).join(''))
}
