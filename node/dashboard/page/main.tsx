import { render } from 'preact'
import { request, token } from './api.ts'
import { Card, Fault, Form } from './parts.tsx'
import { Shell } from './shell.tsx'
import { followTheme } from './theme.tsx'

function SignIn({ error }: { error: Error | undefined }) {
  return (
    <main class="sign-in">
      <Card title="Sign in to the Agent-Reach dashboard">
        <p>
          Open the link that <code>reach dashboard</code> shows in a terminal, or paste the token from the file that it
          names.
        </p>
        <Form class="row" onSubmit={(field) => signIn(field('token'))}>
          <input
            name="token"
            type="password"
            class="grows"
            aria-label="Token"
            placeholder="Token"
            required
            pattern="\s*[!-~]+\s*"
            autofocus
          />
          <button class="primary">Sign in</button>
        </Form>
        <Fault error={error} />
      </Card>
    </main>
  )
}

function show(error?: Error): void {
  render(token.get() ? <Shell signOut={signOut} /> : <SignIn error={error} />, document.body)
}

function signIn(value: string): void {
  token.set(value)
  show()
}

function signOut(why?: Error): void {
  token.clear()
  show(why)
}

/** The code is in the fragment, which a browser sends to no server or proxy. */
async function useLink(): Promise<void> {
  const code = /^#code=(.*)/.exec(location.hash)?.[1]
  if (code === undefined) return
  history.replaceState(undefined, '', location.pathname)
  signIn((await request<{ token: string }>('dashboard/sign-in', { body: JSON.stringify({ code }) })).token)
}

followTheme()
addEventListener('hashchange', () => void useLink().catch(show))
useLink().then(() => show(), show)
