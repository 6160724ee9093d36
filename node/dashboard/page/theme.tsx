/** Light or dark: as the system is, until the button is pressed. */
const THEME_KEY = 'reach-dashboard-theme'
const system = matchMedia('(prefers-color-scheme: dark)')
const systemTheme = () => (system.matches ? 'dark' : 'light')

function apply(): void {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? systemTheme()
  dispatchEvent(new Event('themechange'))
}

export function followTheme(): void {
  system.addEventListener('change', apply)
  apply()
}

function toggle(): void {
  const next = document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark'
  if (next === systemTheme()) localStorage.removeItem(THEME_KEY)
  else localStorage.setItem(THEME_KEY, next)
  apply()
}

export const ThemeButton = () => (
  <button class="quiet" aria-label="Switch between light and dark" title="Light or dark" onClick={toggle}>
    <svg width={16} height={16} viewBox="0 0 16 16" aria-hidden>
      <circle cx={8} cy={8} r={7} fill="none" stroke="currentColor" stroke-width={1.5} />
      <path d="M8 1a7 7 0 0 1 0 14z" fill="currentColor" />
    </svg>
  </button>
)
