// Has the init system start the kubelet only when its mounts are there. The command line stays, so nothing restarts.
import { dirname } from 'node:path';
import type { Run } from '../engine/run.ts';
import { findMountOf } from '../host/mounts.observe.ts';
import { WRITTEN_BY_NODEBOOT } from '../kubelet/configuration.render.ts';
import { unitWord } from '../kubelet/systemd-units.render.ts';
import * as paths from '../support/paths.ts';

/** The kubelet waits for each folder of `data`, and for each folder of `needed` that lies on a mount of its own. */
export async function requireMounts(run: Run, needed: string[] = [], data: string[] = []): Promise<void> {
  const { target } = run.host;
  const all = [paths.KUBELET_FOLDER, paths.KUBERNETES_FOLDER, ...needed];
  const mounts = await Promise.all(all.map((path) => findMountOf(target, path, true)));
  const required = [...new Set([...data, ...mounts.flatMap((mount) => mount ?? [])])].sort();
  const initSystem = await run.host.initSystem();
  if (!initSystem) return;
  const isSystemd = initSystem.kind === 'systemd';
  const path = isSystemd ? paths.MOUNTS_DROP_IN : paths.OPENRC_MOUNTS_CONF;
  if (required.length === 0 && !(await target.lstat(path))) return;
  await target.makeFolder(dirname(path), 0o755);
  const isChanged = await writeIfChanged(run, path, isSystemd ? renderDropIn(required) : OPENRC_CONF, 0o644);
  if (isChanged && isSystemd) await initSystem.reload();
}

/** Says whether the file had to be written. */
export async function writeIfChanged(
  { host: { target } }: Run,
  path: string,
  text: string,
  mode: number,
): Promise<boolean> {
  if ((await target.read(path)) === text) return false;
  await target.write(path, text, mode);
  return true;
}

// Every reset empties the script's folder, and kubeadm's leaves this file.
const CHECK = `[ ! -e ${paths.DATA_CHECK_SCRIPT} ] || /bin/sh ${paths.DATA_CHECK_SCRIPT}`;

const renderDropIn = (required: string[]): string => `${WRITTEN_BY_NODEBOOT}\
[Unit]
RequiresMountsFor=${required.map(unitWord).join(' ')}

[Service]
ExecStartPre=/bin/sh -c '${CHECK}'
`;

// OpenRC reads this file for every service and command. It can order the kubelet after the mounts, but not wait for one.
const OPENRC_CONF = `${WRITTEN_BY_NODEBOOT}\
rc_kubelet_after="$rc_kubelet_after localmount netmount"
case "$RC_SVCNAME $RC_CMD" in
  "kubelet start" | "kubelet restart") ${CHECK} || exit 1 ;;
esac
`;
