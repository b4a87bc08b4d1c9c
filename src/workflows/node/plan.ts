import { isDeepStrictEqual } from 'node:util';
import { lastingInputs } from '../../config/print.ts';
import type { Host } from '../../host/host.ts';
import type { ServiceStatus } from '../../host/init-system.ts';
import { KERNEL_MODULES } from '../../kubelet/kernel-settings.ts';
import type { Change, DesiredFile } from '../../plan/changes.ts';
import { diffFiles } from '../../plan/diff.ts';
import { diffKernel } from '../../plan/kernel.ts';
import { compareText } from '../../support/data.ts';
import * as paths from '../../support/paths.ts';
import type { Run } from '../run.ts';
import { type State, checksumOf, stateFile } from '../state.ts';
import type { RenderedNode } from './render.ts';
import type { KubeletStart } from './start.ts';
import type { NodeRequest } from './survey.ts';

export interface NodePlan {
  /** Everything but the restart: state, files, kernel settings, and making the service known. */
  changes: Change[];
  /** Undefined when the kubelet runs as it should. */
  start: KubeletStart | undefined;
}

export interface PlanInputs {
  cluster?: State['cluster'];
  /** Files of the workflow's own, to be written with the kubelet's. */
  files?: DesiredFile[];
  /** A reason to restart that the host does not show. */
  restartReason?: string;
  /** A killed run may have changed what the kubelet reads, and never got as far as the restart. */
  resumed?: boolean;
}

/** Compares a rendered node with the host. Without a `service`, only files are planned. */
export async function planNode(
  { host }: Run,
  request: NodeRequest,
  node: RenderedNode & { service?: ServiceStatus | undefined },
  inputs: PlanInputs = {},
): Promise<NodePlan> {
  const desired = [...node.files, ...(inputs.files ?? [])];
  const files = await diffFiles(host.target, [stateFile(stateOf(request, node, desired, inputs.cluster)), ...desired]);
  const { service } = node;
  if (!service) return { changes: files, start: undefined };

  const written = files.map(({ target }) => target);
  const restartReason =
    inputs.restartReason ??
    (inputs.resumed ? 'an earlier run was interrupted' : await whyRestart(host, node, service, written));
  const unitChanged = written.some((path) => path.startsWith(paths.KUBELET_UNIT));
  const reload = node.facts.initSystem.value === 'systemd' && (unitChanged || (restartReason && service.needsReload));
  const changes: Change[] = [...files, ...(await diffKernel(host, KERNEL_MODULES, node.sysctls))];
  // Without this folder the kubelet logs an error every second.
  if (restartReason && !(await host.target.stat(paths.MANIFESTS_FOLDER))) {
    changes.push({ action: 'make-folder', target: paths.MANIFESTS_FOLDER });
  }
  if (!service.enabled) changes.push({ action: 'enable', target: 'kubelet', before: service });
  if (reload) changes.push({ action: 'reload', target: 'systemd' });
  return { changes, start: restartReason ? { service, reason: restartReason } : undefined };
}

function stateOf(
  { config, past }: NodeRequest,
  { facts, settings, files: rendered }: RenderedNode,
  files: DesiredFile[],
  cluster: State['cluster'],
): State {
  const { kubernetesVersion, imageRepository, featureGates, networking } = settings.clusterConfig ?? {};
  const owned = new Set([
    ...(past.state?.files ?? []),
    ...files.map(({ path }) => path),
    ...(cluster ? [paths.KUBELET_KUBECONFIG, paths.KUBELET_CLIENT_PEM] : []),
  ]);
  return {
    version: 1,
    command: config.command === 'init' ? 'init' : 'join',
    nodeName: facts.nodeName.value,
    cluster: cluster ?? past.state?.cluster,
    inputs: lastingInputs(config.documents),
    overrides: config.overrides && lastingInputs(config.overrides),
    baseConfig: settings.kubeletConfig,
    clusterConfig: settings.clusterConfig && { kubernetesVersion, imageRepository, featureGates, networking },
    adoptedFlags: past.adoptedFlags,
    files: [...owned].sort(compareText),
    checksums: Object.fromEntries(
      rendered.flatMap((file) => ('content' in file ? [[file.path, checksumOf(file.content)]] : [])),
    ),
  };
}

// The start of a process is known to 20 ms, and no service starts sooner than that after its files are written.
const CLOCK_SLACK_MS = 30;

/** Judged by what the running kubelet was started with, so that it does not matter who changed what, or when. */
async function whyRestart(
  { system, files }: Host,
  node: RenderedNode,
  service: ServiceStatus,
  written: string[],
): Promise<string | undefined> {
  const running = service.pid === undefined ? undefined : await system.process(service.pid);
  if (!running) return 'it is not running';

  const expected = node.commandLine.map(({ text }) => text);
  // Behind a wrapper script the process says nothing of its unit, and only the files' ages are left to go by.
  const direct = running.args[0]?.endsWith('/kubelet') === true && expected[0] === running.args[0];
  const comparable = direct && node.commandLineIsExact;
  if (comparable && !isDeepStrictEqual(running.args, expected)) return 'its flags have changed';
  if (direct && running.executable && running.executable !== (await files.realPath(running.args[0] ?? ''))) {
    return 'its binary has changed';
  }
  for (const path of [paths.KUBELET_CONFIG, paths.KUBELET_KUBECONFIG, ...(comparable ? [] : node.sources)]) {
    const modifiedAt = (await files.stat(path))?.modifiedAt ?? 0;
    const isNewer = modifiedAt > running.startedAt + CLOCK_SLACK_MS && modifiedAt <= Date.now();
    if (written.includes(path) || isNewer) return `${path} has changed`;
  }
  return undefined;
}
