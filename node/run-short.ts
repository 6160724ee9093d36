/** The build replaces this file's output with one bundle of all that the short-lived commands load. */
export { run } from './run.ts'
