// As much Markdown as this project's pages use.
const FENCE = /^```(\w*)\n([^]*?)^```$/gm

export const blocksOf = (page) => Array.from(page.matchAll(FENCE), ([, language, code]) => ({ language, code }))

export const proseOf = (page) => page.replaceAll(FENCE, '')
