// Follows the README, and the Python section that it leads to, in an empty folder with the packed package.
// Every block of code is taken from the page and run. Needs python3, and the ports 7780 and 7790 on loopback.
import assert from 'node:assert/strict'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { createInterface } from 'node:readline'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { blocksOf } from './markdown.js'
import { perform } from './stage.js'

const shell = (command) => ['bash', '-ec', command]

/** Its first line is a comment with the file's name. */
function saveFile(stage, code) {
  const name = /^(?:\/\/|#) (\S+)\n/.exec(code)?.[1]
  assert.ok(name, `This block does not begin with its file's name:\n${code}`)
  writeFileSync(join(stage.cwd, name), code)
}

/** A program that stays up must begin with the lines that are shown. */
async function startShowing(stage, command, expected) {
  const child = stage.start(...shell(command))
  if (expected.length === 0) return
  const lines = []
  for await (const line of createInterface(child.stdout)) if (lines.push(line) === expected.length) break
  assert.deepEqual(lines, expected)
}

async function replaySession(stage, code) {
  for (const exchange of code.split(/^\$ /m).slice(1)) {
    const [command, ...expected] = exchange.trimEnd().split('\n')
    if (command.endsWith(' &')) await startShowing(stage, command.slice(0, -2), expected)
    else await stage.prints(shell(command), expected.length > 0 ? expected : [''])
  }
}

async function greetThroughMcp({ cwd, env }, code) {
  const [{ command, args }] = Object.values(JSON.parse(code).mcpServers)
  const PATH = [join(cwd, 'node_modules/.bin'), env.PATH].join(delimiter)
  const client = new Client({ name: 'readme', version: '1.0.0' })
  await client.connect(new StdioClientTransport({ command, args, cwd, env: { ...env, PATH }, stderr: 'ignore' }))
  try {
    const { tools } = await client.listTools()
    assert.ok(
      tools.some(({ name }) => name === 'greet'),
      'The MCP server does not list "greet".'
    )
    const { content } = await client.callTool({ name: 'greet', arguments: { name: 'Cy' } })
    assert.deepEqual(content, [{ type: 'text', text: 'Hello, Cy. You came through mcp-client.' }])
  } finally {
    await client.close()
  }
}

const players = {
  sh: (stage, code) => stage.run(shell(code)),
  js: saveFile,
  python: saveFile,
  console: replaySession,
  json: greetThroughMcp
}

process.chdir(join(import.meta.dirname, '..'))
const [python] = /^## Python\n[^]*?^## /m.exec(readFileSync('docs/providing.md', 'utf8'))
const blocks = [readFileSync('README.md', 'utf8'), python].flatMap(blocksOf)

await perform('README', async (stage) => {
  const project = join(stage.env.REACH_HOME, 'project')
  mkdirSync(project)
  writeFileSync(join(project, 'package.json'), '{ "private": true }')
  await stage.run(['npm', 'pack', '--pack-destination', project])
  stage.cwd = project
  // Should the package lose its program, npx must not fetch another of that name.
  Object.assign(stage.env, { npm_config_yes: 'false', npm_config_audit: 'false' })
  assert.deepEqual(new Set(blocks.map(({ language }) => language)), new Set(Object.keys(players)))
  for (const { language, code } of blocks) await players[language](stage, code)
})
