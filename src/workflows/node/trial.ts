import { originOf } from '../../config/config.ts';
import { renderKubeletConfig } from '../../kubelet/configuration.ts';
import { type Flag, parseFlags } from '../../kubelet/flag.ts';
import { validateWithKubelet } from '../../preflight/kubelet-validation.ts';
import { enforce, ignoreFailures } from '../../preflight/preflight.ts';
import { NodebootError } from '../../support/errors.ts';
import { fail } from '../../support/findings.ts';
import { KUBELET_DROP_IN, KUBELET_ENV_FILE } from '../../support/paths.ts';
import type { Run } from '../run.ts';
import type { RenderedNode } from './render.ts';
import type { NodeRequest } from './survey.ts';
import type { JudgedNode } from './vet.ts';

/** A trial costs a start of the kubelet, which is worth it only for one that is running or has unusual settings. */
export async function trialIfRisky(run: Run, request: NodeRequest, node: JudgedNode): Promise<void> {
  if (node.service?.pid || hasCustomSettings(request, node)) await trialKubelet(run, request, node);
}

/** Whether anything goes to the kubelet that neither the version table nor the cluster vouches for. */
const hasCustomSettings = ({ spec, patches }: NodeRequest, node: RenderedNode): boolean =>
  patches.some(({ target }) => target === 'kubeletconfiguration') ||
  spec.extraArgs.length > 0 ||
  Object.keys(spec.kubeletConfig).length > 0 ||
  foreignFlags(node).length > 0;

const foreignFlags = ({ commandLine }: RenderedNode): Flag[] =>
  parseFlags(commandLine.slice(1)).filter(({ origin }) => ![KUBELET_ENV_FILE, KUBELET_DROP_IN].includes(origin));

/** Lets the installed kubelet judge its settings before anything is changed, and blames the file or option at fault. */
export async function trialKubelet(run: Run, request: NodeRequest, node: RenderedNode): Promise<void> {
  const [program = '', ...args] = node.commandLine.map(({ text }) => text);
  // Another program could be a wrapper that drops the arguments which make the kubelet stop early.
  if (program !== node.facts.kubeletPath.value) return;
  const verdict = await run.timed('trial', () =>
    validateWithKubelet(run.host.exec, program, args, renderKubeletConfig(node.config)),
  );
  const kubelet = `Kubelet ${node.facts.kubeletVersion.value}`;
  const mend = 'Take that setting out, or change it. Nothing on the host was changed.';

  const ownFields = Object.keys(request.spec.kubeletConfig);
  const unknown = verdict?.unknownFields.find((path) => valueAt(request.spec.kubeletConfig, path) !== undefined);
  if (unknown) {
    const origin = originOf(request.config, 'KubeletConfiguration', ...unknown.split('.'));
    throw new NodebootError(
      'KUBELET_SETTING_REFUSED',
      `${kubelet} does not know the field ${unknown} (from ${origin})`,
      mend,
    );
  }
  const refusal = verdict?.refusal;
  if (!refusal) return;

  const named = (flags: Flag[]): Flag | undefined =>
    flags.find(
      ({ name, value }) =>
        refusal.includes(`-${name}`) || value.split(/[,=]/).some((part) => part.length > 5 && refusal.includes(part)),
    );
  const own = named(request.spec.extraArgs);
  const isOwn = own !== undefined || ownFields.some((field) => refusal.toLowerCase().includes(field.toLowerCase()));
  const foreign = named(foreignFlags(node)) ?? (isOwn ? undefined : foreignFlags(node)[0]);
  if (foreign && !own) {
    const finding = fail(
      'KubeletCommandLine',
      `${kubelet} refuses its command line, part of which is from ${foreign.origin}: ${refusal}`,
      'Mend that file.',
    );
    return enforce(ignoreFailures([finding], request.spec.ignoredChecks), run.reporter);
  }
  if (!hasCustomSettings(request, node)) {
    throw new NodebootError(
      'KUBELET_EXITED',
      `${kubelet} would not start: ${refusal}`,
      "Check the binary, and the cluster's kubelet config. Nothing on the host was changed.",
    );
  }
  throw new NodebootError(
    'KUBELET_SETTING_REFUSED',
    `${kubelet} refuses ${own ? `--${own.name} (from ${own.origin})` : 'its settings'}: ${refusal}`,
    mend,
  );
}

const valueAt = (config: object, path: string): unknown =>
  path.split(/[.[\]]+/).reduce<unknown>((value, key) => (value as Record<string, unknown> | undefined)?.[key], config);
