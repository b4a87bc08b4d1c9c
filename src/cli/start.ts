import { runProgram } from './program.ts';

/** Runs this process's command line, and then ends the process. */
export async function start(): Promise<void> {
  // A reader that has gone, as in `nodeboot join | head`, must not stop a run in the middle of a change.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  await runProgram(process.argv.slice(2));
  // A name look-up that is still under way cannot be cancelled, and would keep the process alive.
  process.stdout.write('', () => process.stderr.write('', () => process.exit()));
}
