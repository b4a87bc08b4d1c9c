import os from 'node:os';
import test from 'ava';
import { createFiles } from '../../src/host/files.ts';
import { createSystemInfo } from '../../src/host/system.ts';

test('the processors and the memory are those that the kernel reports', async (t) => {
  const system = createSystemInfo(createFiles());
  t.is(await system.cpuCount(), os.cpus().length);
  t.is((await system.memory()).totalBytes, os.totalmem());
});
