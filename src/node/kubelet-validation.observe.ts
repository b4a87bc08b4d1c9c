import { originOf } from '../config/config.ts';
import { textsOf } from '../kubelet/command-line.ts';
import { renderKubeletConfig } from '../kubelet/configuration.render.ts';
import { type Flag, parseFlags } from '../kubelet/flag.ts';
import { validateWithKubelet } from './preflight/kubelet-validation.observe.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import type { ObservedNode } from './inputs.ts';
import type { Run } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import { fail } from '../support/findings.ts';
import { KUBELET_DROP_IN, KUBELET_ENV_FILE } from '../support/paths.ts';

/** A validation costs a start of the kubelet, so it is only for one that is running or has unusual settings. */
export const isRisky = (node: ObservedNode): boolean => node.service?.pid !== undefined || hasCustomSettings(node);

/** Whether anything goes to the kubelet that neither the version table nor the cluster vouches for. */
const hasCustomSettings = (node: ObservedNode): boolean =>
  node.patches.some(({ target }) => target === 'kubeletconfiguration') ||
  [...node.spec.extraArgs, ...Object.keys(node.spec.kubeletConfig), ...foreignFlags(node)].length > 0;

const foreignFlags = ({ command }: ObservedNode): Flag[] =>
  parseFlags(command.words.slice(1)).filter(({ origin }) => ![KUBELET_ENV_FILE, KUBELET_DROP_IN].includes(origin));

/** Lets the installed kubelet validate its settings before any change, and blames the file or option at fault. */
export async function validateKubelet(run: Run, node: ObservedNode): Promise<void> {
  const { spec } = node;
  const { facts, config } = node.kubelet;
  const [program = '', ...args] = textsOf(node.command.words);
  // Another program could be a wrapper that drops the arguments which make the kubelet stop early.
  if (program !== facts.kubeletPath.value) return;
  const coming = node.installing?.kubeletFile;
  // A dry run has not downloaded it.
  if (coming && !(await run.host.files.stat(coming))) return;
  const text = renderKubeletConfig(config);
  const verdict = await run.timed('trial', () => validateWithKubelet(run.host.exec, coming ?? program, args, text));
  const kubelet = `Kubelet ${facts.kubeletVersion.value}`;
  const hint = 'Take that setting out, or change it. Nothing on the host was changed.';
  const refused = (what: string): Error => new NodebootError('KUBELET_SETTING_REFUSED', `${kubelet} ${what}`, hint);

  const field = verdict?.unknownFields.find((path) => valueAt(spec.kubeletConfig, path) !== undefined);
  const origin = field && originOf(node.config, 'KubeletConfiguration', ...field.split('.'));
  if (field) throw refused(`does not know the field ${field} (from ${origin})`);
  const refusal = verdict?.refusal;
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
