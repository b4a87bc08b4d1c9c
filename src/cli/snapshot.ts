// The entry point of the single executable. It runs when that is built, and its heap is kept as a V8 snapshot; so no
// module that is loaded here may read the host, the environment or the clock at its top level.
import { startupSnapshot } from 'node:v8';
import { start } from './start.ts';

// What a join needs. Any other module is still loaded when it is first asked for.
void Promise.all([
  import('execa'),
  import('../config/config.ts'),
  import('../host/cri/grpc.ts'),
  import('../workflows/config-files.ts'),
  import('../workflows/join/join.ts'),
  import('../workflows/join/worker.ts'),
  import('../pki/x509.ts'),
  import('./execute.ts'),
]);

startupSnapshot.setDeserializeMainFunction(() => {
  // fs-extra remembers the working folder, which would be the builder's, until the next chdir.
  try {
    process.chdir('.');
  } catch {
    process.chdir('/');
  }
  void start();
});
