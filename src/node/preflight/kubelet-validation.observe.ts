import { originOf } from '../../config/config.ts';
import type { Run } from '../../engine/run.ts';
import { enforce, ignoreFailures } from '../../health/preflight.ts';
import type { Exec } from '../../host/exec.ts';
import { textsOf } from '../../kubelet/command-line.ts';
import { renderKubeletConfig } from '../../kubelet/configuration.render.ts';
import { type Flag, parseFlags } from '../../kubelet/flag.ts';
import { findErrorLine } from '../../kubelet/log.ts';
import { NodebootError } from '../../support/errors.ts';
import { fail } from '../../support/findings.ts';
import { KUBELET_DROP_IN, KUBELET_ENV_FILE } from '../../support/paths.ts';
import type { ObservedNode } from '../inputs.ts';

/** Lets the installed kubelet validate its settings before any change, and blames the file or option at fault. */
export async function validateKubelet(run: Run, node: ObservedNode): Promise<void> {
  const { spec } = node;
  const { facts, config } = node.kubelet;
  const [program = '', ...args] = textsOf(node.command.words);
  // Another program could be a wrapper that drops the arguments which make the kubelet stop early.
  if (program !== facts.kubeletPath.value) return;
  const downloaded = node.installing?.kubeletFile;
  // A dry run has not downloaded the new kubelet.
  if (downloaded && !(await run.host.files.stat(downloaded))) return;
  const text = renderKubeletConfig(config);
  const { refusal, unknownFields } = await run.timed('trial', () =>
    askKubelet(run.host.exec, downloaded ?? program, args, text),
  );
  const kubelet = `Kubelet ${facts.kubeletVersion.value}`;
  const hint = 'Take that setting out, or change it. Nothing on the host was changed.';
  const refused = (what: string): Error => new NodebootError('KUBELET_SETTING_REFUSED', `${kubelet} ${what}`, hint);

  const field = unknownFields.find((path) => valueAt(spec.kubeletConfig, path) !== undefined);
  const origin = field && originOf(node.config, 'KubeletConfiguration', ...field.split('.'));
  if (field) throw refused(`does not know the field ${field} (from ${origin})`);
  if (!refusal) return;

  const isNamed = ({ name, value }: Flag): boolean =>
    refusal.includes(`-${name}`) || value.split(/[,=]/).some((part) => part.length > 5 && refusal.includes(part));
  const own = spec.extraArgs.find(isNamed);
  const isOfField = Object.keys(spec.kubeletConfig).some((name) => refusal.toLowerCase().includes(name.toLowerCase()));
  const foreign = foreignFlags(node).find(isNamed) ?? (isOfField ? undefined : foreignFlags(node)[0]);
  if (foreign && !own) {
    const message = `${kubelet} refuses its command line, part of which is from ${foreign.origin}: ${refusal}`;
    const findings = [fail('KubeletCommandLine', message, 'Fix that file.')];
    return enforce(ignoreFailures(findings, spec.ignoredChecks), run.reporter);
  }
  if (hasCustomSettings(node))
    throw refused(`refuses ${own ? `--${own.name} (from ${own.origin})` : 'its settings'}: ${refusal}`);
  const check = "Check the binary, and the cluster's kubelet config. Nothing on the host was changed.";
  throw new NodebootError('KUBELET_EXITED', `${kubelet} would not start: ${refusal}`, check);
}

const valueAt = (config: object, path: string): unknown =>
  path.split(/[.[\]]+/).reduce<unknown>((value, key) => (value as Record<string, unknown> | undefined)?.[key], config);

/** A validation costs a start of the kubelet, so it is done only if the kubelet is running or has custom settings. */
export const isRisky = (node: ObservedNode): boolean => node.service?.pid !== undefined || hasCustomSettings(node);

/** Whether anything goes to the kubelet that neither the version table nor the cluster vouches for. */
const hasCustomSettings = (node: ObservedNode): boolean =>
  node.patches.some(({ target }) => target === 'kubeletconfiguration') ||
  [...node.spec.extraArgs, ...Object.keys(node.spec.kubeletConfig), ...foreignFlags(node)].length > 0;

const foreignFlags = ({ command }: ObservedNode): Flag[] =>
  parseFlags(command.words.slice(1)).filter(({ origin }) => ![KUBELET_ENV_FILE, KUBELET_DROP_IN].includes(origin));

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

/**
 * Asks a kubelet binary whether it would take these arguments and this config. Gives its own words if it would not start,
 * and the config's fields that it would ignore.
 */
async function askKubelet(
  exec: Exec,
  program: string,
  args: string[],
  config: string,
): Promise<{ refusal?: string; unknownFields: string[] }> {
  const command = [program, ...args, '--config=/dev/stdin', ...STOP_EARLY];
  const { stderr, stdout, exitCode } = await exec.run('/bin/sh', ['-c', WITH_CONFIG_ON_STDIN, 'sh', ...command], {
    input: config,
    timeoutMs: 15_000,
  });
  if (!exitCode) return { unknownFields: [] };
  const unknownFields = [...stderr.matchAll(/unknown field(?: \\*"([^"\\]+)|: (\w+))/g)].map(
    ([, quoted, bare]) => quoted ?? bare ?? '',
  );
  if (stderr.includes(ACCEPTED)) return { unknownFields };
  return { refusal: findErrorLine(`${stdout}\n${stderr}`.split('\n')) ?? `exit code ${exitCode}`, unknownFields };
}
