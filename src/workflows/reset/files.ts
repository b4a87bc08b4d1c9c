import { dirname } from 'node:path';
import { isWrittenByNodeboot } from '../../kubelet/configuration.ts';
import { withoutOpenRcBlock } from '../../kubelet/openrc-service.ts';
import * as paths from '../../support/paths.ts';
import type { Run } from '../run.ts';
import { readState } from '../state.ts';
import type { ResetSpec, Step } from './step.ts';

const KUBECONFIGS = ['kubelet', 'bootstrap-kubelet', 'admin', 'super-admin', 'controller-manager', 'scheduler'].map(
  (name) => `${paths.KUBERNETES_FOLDER}/${name}.conf`,
);

/** These go only if they bear nodeboot's mark. */
const MARKED_FILES = [
  paths.KUBELET_DROP_IN,
  paths.KUBELET_UNIT,
  paths.OPENRC_SCRIPT,
  paths.SYSCTL_FILE,
  paths.MODULES_FILE,
];

/** The kubelet's package owns this file. */
const KEPT = '.kubelet-keep';

export function foldersToEmpty({ certificatesDir = paths.PKI_FOLDER, cleanupTmpDir }: ResetSpec): string[] {
  return [
    paths.MANIFESTS_FOLDER,
    paths.KUBELET_FOLDER,
    certificatesDir,
    ...(cleanupTmpDir ? [`${paths.KUBERNETES_FOLDER}/tmp`] : []),
  ];
}

/** The credentials go first and the state last, so that a reset which is cut short leaves no half-joined node. */
export async function fileSteps(run: Run, spec: ResetSpec): Promise<Step[]> {
  const { target } = run.host;
  const state = await readState(target).catch(() => undefined);
  const doomed = [...KUBECONFIGS, ...[state?.inputs.JoinConfiguration?.caCertPath ?? []].flat()];
  for (const folder of foldersToEmpty(spec)) {
    doomed.push(...(await target.list(folder)).filter((name) => name !== KEPT).map((name) => `${folder}/${name}`));
  }
  for (const path of MARKED_FILES) if (isWrittenByNodeboot((await target.read(path)) ?? '')) doomed.push(path);

  const steps: Step[] = [];
  for (const path of new Set([...doomed, paths.STATE_FOLDER])) {
    if (!(await target.lstat(path))) continue;
    const perform = async (): Promise<void> => {
      await target.removeTree(path);
      if (path === paths.KUBELET_DROP_IN) await target.remove(dirname(path));
    };
    steps.push({ action: 'remove', target: path, perform });
  }
  return [...(state ? await holdDaemon(run) : []), ...(await openRcSteps(run)), ...steps];
}

/** The config files outlive a reset, and the daemon would join by them again. */
async function holdDaemon({ host: { target } }: Run): Promise<Step[]> {
  const path = paths.NO_JOIN_FILE;
  const configured = (await target.lstat(paths.DEFAULT_CONFIG)) ?? (await target.list(paths.CONFIG_FOLDER))[0];
  if (!configured || (await target.lstat(path))) return [];
  const text = 'This node was reset. While this file exists, the nodeboot daemon does not join a cluster.\n';
  return [{ action: 'write', target: path, perform: () => target.write(path, text, 0o644) }];
}

async function openRcSteps({ host: { target } }: Run): Promise<Step[]> {
  const path = paths.OPENRC_CONF;
  const conf = (await target.read(path)) ?? '';
  const rest = withoutOpenRcBlock(conf);
  if (rest.length >= conf.length) return [];
  if (rest === '') return [{ action: 'remove', target: path, perform: () => target.remove(path) }];
  const mode = (await target.stat(path))?.mode ?? 0o644;
  return [{ action: 'write', target: path, perform: () => target.write(path, rest, mode) }];
}
