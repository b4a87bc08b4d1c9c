// The entry point of the single executable. It runs when that is built, and its heap is kept as a V8 snapshot; so no
// module that is loaded here may read the host, the environment or the clock at its top level.
import { startupSnapshot } from 'node:v8';
import { warmUp } from '../workflows/warm-up.ts';
import { createProgram } from './program.ts';
import { start } from './start.ts';

createProgram();
void Promise.all([import('execa'), import('./execute.ts'), warmUp()]);

startupSnapshot.setDeserializeMainFunction(() => {
  // fs-extra remembers the working folder, which would be the builder's, until the next chdir.
  try {
    process.chdir('.');
  } catch {
    process.chdir('/');
  }
  void start();
});
