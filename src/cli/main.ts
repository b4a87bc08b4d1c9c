import { basename } from 'node:path';
import { EXIT_CODES } from '../support/error-codes.ts';
import { runProgram } from './program.ts';
import { watchStdout } from './stdout.ts';

const { stdout, stderr } = process;

const failedWrite = watchStdout();
stderr.on('error', () => {});

// The executable has its link's name in argv0, and the bundle in the name of its script.
const asKubeadm = [process.argv0, process.argv[1] ?? ''].some((path) => basename(path) === 'kubeadm');

let isStdoutTaken = false;
const onStdoutTaken = (): void => void (isStdoutTaken = true);

void runProgram(process.argv.slice(2), { asKubeadm, stdout, stderr, onStdoutTaken }).then((exitCode) => {
  // Whatever stdout still holds is for a reader that hangs.
  if (isStdoutTaken) return void stderr.write('', () => process.exit(exitCode));
  // A name look-up that is still under way cannot be cancelled, and would keep the process alive.
  stdout.write('', () => {
    const failure = failedWrite();
    if (failure) process.exitCode = EXIT_CODES.FILE_ERROR;
    const hint = 'Free some space there, or send it elsewhere. What the command has changed stays.';
    const message = failure
      ? `error: Cannot write the result to standard output: ${failure.message}\n hint: ${hint}\n`
      : '';
    stderr.write(message, () => process.exit(exitCode || process.exitCode));
  });
});
