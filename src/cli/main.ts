import { runProgram } from './program.ts';

// A reader that has gone, as in `nodeboot join | head`, must not stop a run in the middle of a change.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

void runProgram(process.argv.slice(2)).then(() => {
  // A name look-up that is still under way cannot be cancelled, and would keep the process alive.
  process.stdout.write('', () => process.stderr.write('', () => process.exit()));
});
