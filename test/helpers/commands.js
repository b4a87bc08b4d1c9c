// What tests run that src/index.ts does not export.
import { runProgram } from '../../src/cli/program.ts';

export { renewCertificates } from '../../src/certs/renew.ts';
export { reconcileOnce as daemonPass } from '../../src/daemon/reconcile.ts';
export { watchUpdates } from '../../src/rollout/node/watch-updates.ts';
export { networkAdapters } from '../../src/cli/network.ts';

/** Runs a command line in this process, on the host of `context`. `name` is what the program is called by. */
export async function runLine(name, args, context) {
  const printed = { stdout: '', stderr: '' };
  const [stdout, stderr] = Object.keys(printed).map((key) => ({ write: (text) => (printed[key] += text) }));
  const createContext = ({ reporter, signal }) => ({ ...context, reporter, signal });
  const listeners = ['SIGINT', 'SIGTERM', 'SIGHUP'].map((signal) => [signal, process.listeners(signal)]);
  const exitCode = await runProgram(args, { asKubeadm: name === 'kubeadm', stdout, stderr, createContext });
  // A run leaves its handlers for the end of the process to remove.
  for (const [signal, before] of listeners) {
    for (const listener of process.listeners(signal)) if (!before.includes(listener)) process.off(signal, listener);
  }
  return { exitCode, ...printed };
}

/** The stdout of a line that must succeed on a fake machine. */
export async function outputOf(machine, line) {
  const { exitCode, stdout, stderr } = await machine.cli(line);
  if (exitCode !== 0) throw new Error(`${line} exited ${exitCode}:\n${stderr}`);
  return stdout;
}
