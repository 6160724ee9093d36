import { html } from './html.ts'

export const STYLE = html`<style>
  :root {
    color-scheme: light dark;
    --paper: light-dark(#fff, #14171c);
    --ink: light-dark(#1b2028, #e4e8ee);
    --muted: light-dark(#5b6472, #9aa4b2);
    --rule: light-dark(#e1e5ea, #2c323b);
    --good: light-dark(#17753c, #5fcf8a);
    --bad: light-dark(#c22f2f, #ff8580);
    --first: light-dark(#1f62d0, #6eaaff);
    --second: light-dark(#d98a00, #f0b54d);
  }
  * {
    box-sizing: border-box;
    margin: 0;
    padding: 0;
  }
  body {
    max-width: 68rem;
    margin: auto;
    padding: 2.5rem 1.25rem 4rem;
    background: var(--paper);
    color: var(--ink);
    font:
      15px/1.5 system-ui,
      sans-serif;
    font-variant-numeric: tabular-nums;
    overflow-wrap: anywhere;
  }
  h1 {
    font-size: 2rem;
    line-height: 1.3;
  }
  h2 {
    font-size: 1.2rem;
    margin-bottom: 0.5rem;
  }
  h3 {
    font-size: 1rem;
  }
  section {
    margin-top: 2.25rem;
  }
  code {
    font:
      0.87em ui-monospace,
      monospace;
  }
  .muted,
  dt {
    color: var(--muted);
  }
  .description {
    font-size: 1.1rem;
  }
  .passed,
  .ok,
  .mending {
    --tone: var(--good);
  }
  .failed,
  .stopped,
  .fault,
  .cut {
    --tone: var(--bad);
  }
  .unused {
    --tone: var(--muted);
    color: var(--muted);
  }
  .line-0 {
    --tone: var(--first);
  }
  .line-1 {
    --tone: var(--second);
  }
  .verdict {
    margin-top: 1.25rem;
    padding: 0.75rem 1rem;
    border-radius: 6px;
    background: color-mix(in srgb, var(--tone) 12%, transparent);
  }
  .verdict strong,
  .mark {
    color: var(--tone);
    font-weight: 700;
  }
  dl {
    display: flex;
    flex-wrap: wrap;
    gap: 0.75rem 3rem;
    margin-top: 1.25rem;
  }
  dd {
    font-size: 1.4rem;
    font-weight: 600;
    line-height: 1.2;
  }
  .findings {
    display: grid;
    grid-template-columns: 4fr 3fr;
    column-gap: 2.5rem;
  }
  ul li {
    display: grid;
    grid-template-columns: 1.5rem 1fr;
    padding: 0.15rem 0;
  }
  ul .muted {
    display: inline-block;
    font-size: 0.9em;
  }
  .case {
    margin: 0.2rem 0;
    padding-left: 0.6rem;
    border-left: 2px solid var(--rule);
    font-size: 0.9em;
  }

  .heading,
  figcaption,
  .keys {
    display: flex;
    flex-wrap: wrap;
    align-items: baseline;
    gap: 0 1rem;
  }
  .keys {
    margin-left: auto;
    color: var(--muted);
    font-size: 0.9em;
  }
  .key::before {
    content: '';
    display: inline-block;
    width: 1rem;
    margin-right: 0.4rem;
    vertical-align: middle;
    border-top: 3px solid var(--tone);
  }
  .key.fault::before,
  .key.mending::before {
    width: 0;
    height: 1rem;
    border-top: 0;
    border-left: 2px solid var(--tone);
  }
  .key.mending::before {
    border-left-style: dashed;
  }
  .key.cut::before {
    height: 1rem;
    border: 0;
    background: var(--tone);
    opacity: 0.18;
  }
  figure {
    margin-top: 1rem;
    break-inside: avoid;
  }
  .plot {
    padding: 0.5rem 1rem 1.75rem 3.5rem;
  }
  .plot > svg {
    display: block;
    width: 100%;
    height: 120px;
  }
  svg {
    overflow: visible;
  }
  svg svg {
    pointer-events: none;
  }
  text {
    fill: var(--muted);
    font-size: 12px;
  }
  .grid {
    stroke: var(--rule);
  }
  .line {
    fill: none;
    stroke: var(--tone);
    stroke-width: 2;
    stroke-linejoin: round;
    stroke-linecap: round;
    vector-effect: non-scaling-stroke;
  }
  /* Wider, so that it shows where the first line lies on it. */
  path.line-1 {
    stroke-width: 4;
    opacity: 0.6;
  }
  line.note {
    stroke: var(--muted);
    stroke-dasharray: 1 3;
  }
  line.fault,
  line.mending {
    stroke: var(--tone);
    opacity: 0.7;
  }
  line.mending {
    stroke-dasharray: 4 3;
  }
  path.cut {
    fill: var(--tone);
    opacity: 0.08;
  }
  .hover {
    fill: var(--ink);
    opacity: 0;
  }
  .hover:hover {
    opacity: 0.1;
  }
  .badges {
    position: relative;
    height: 26px;
  }
  .badge {
    width: 20px;
    height: 20px;
    border-radius: 50%;
    background: var(--rule);
    color: var(--ink);
    font-size: 11px;
    font-weight: 600;
    line-height: 20px;
    text-align: center;
    text-decoration: none;
  }
  .badges .badge {
    position: absolute;
    margin-left: -10px;
  }

  ol li {
    display: grid;
    grid-template-columns: 20px 4rem 1fr 1fr;
    align-items: baseline;
    gap: 0 1rem;
    padding: 0.55rem 0;
    border-top: 1px solid var(--rule);
  }
  li:target .badge {
    background: var(--first);
    color: var(--paper);
  }
  .time {
    text-align: right;
  }
  .failures {
    color: var(--bad);
  }
  @media (max-width: 54rem) {
    .wide-only {
      display: none;
    }
    .findings {
      display: block;
    }
    .keys {
      margin-left: 0;
    }
    ol li {
      grid-template-columns: 20px 3.5rem 1fr;
      column-gap: 0.6rem;
    }
    .followed {
      grid-column: 3;
    }
  }
</style>`
