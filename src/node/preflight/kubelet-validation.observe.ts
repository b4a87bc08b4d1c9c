import type { Exec } from '../../host/exec.ts';
import { findErrorLine } from '../../kubelet/log.ts';

// The kubelet has no flag that only validates. With these it checks its flags and config, and then exits for want of a
// lock file before it touches anything. The lab tests pin that order for each version.
export const STOP_EARLY = [
  // A new node has no CA file yet.
  '--client-ca-file=',
  '--tls-cert-file=/dev/null',
  '--tls-private-key-file=/dev/null',
  '--exit-on-lock-contention',
  '--lock-file=',
];
const ACCEPTED = 'no lock file specified';

// The shell turns its input into a pipe that /dev/stdin can open, so the validation needs no file.
const WITH_CONFIG_ON_STDIN = 'exec "$@" <<END\n$(cat)\nEND';

export interface KubeletValidation {
  /** The kubelet's own words, when it would not start. */
  refusal?: string;
  /** The config fields that it would pass over. */
  unknownFields: string[];
}

/** Asks a kubelet binary whether it would take these arguments and this config. Undefined when it does not say. */
export async function validateWithKubelet(
  exec: Exec,
  program: string,
  args: string[],
  config: string,
): Promise<KubeletValidation | undefined> {
  const command = [program, ...args, '--config=/dev/stdin', ...STOP_EARLY];
  const { stderr, stdout, exitCode } = await exec.run('/bin/sh', ['-c', WITH_CONFIG_ON_STDIN, 'sh', ...command], {
    input: config,
    timeoutMs: 15_000,
  });
  if (!exitCode) return undefined;
  const unknownFields = [...stderr.matchAll(/unknown field(?: \\*"([^"\\]+)|: (\w+))/g)].map(
    ([, quoted, bare]) => quoted ?? bare ?? '',
  );
  if (stderr.includes(ACCEPTED)) return { unknownFields };
  return { refusal: findErrorLine(`${stdout}\n${stderr}`.split('\n')) ?? `exit code ${exitCode}`, unknownFields };
}
