/** Prints a figure, and fails the benchmark if it misses its target. */
export function check(what, value, holds) {
  console.log(`${holds ? 'ok    ' : 'MISSED'} ${what}: ${value}`);
  if (!holds) process.exitCode = 1;
}
