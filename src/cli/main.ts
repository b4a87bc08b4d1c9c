import { basename } from 'node:path';
import { runProgram } from './program.ts';

const { stdout, stderr } = process;

// A reader that has gone, as in `nodeboot join | head`, must not stop a run in the middle of a change.
for (const stream of [stdout, stderr]) stream.on('error', () => {});

// The executable has its link's name in argv0, and the bundle in the name of its script.
const asKubeadm = [process.argv0, process.argv[1] ?? ''].some((path) => basename(path) === 'kubeadm');

void runProgram(process.argv.slice(2), { asKubeadm, stdout, stderr }).then((exitCode) => {
  // A name look-up that is still under way cannot be cancelled, and would keep the process alive.
  stdout.write('', () => stderr.write('', () => process.exit(exitCode || process.exitCode)));
});
