import type { DesiredFile } from '../engine/files.ts';
import type { Files } from '../host/files.ts';
import { WRITTEN_BY_NODEBOOT } from '../kubelet/configuration.render.ts';
import { findDaemonUnit } from '../node/daemon.observe.ts';
import { findUnit } from '../node/detect/kubelet-unit.observe.ts';
import { type Finding, fail, pass } from '../support/findings.ts';
import { DAEMON_UNIT, KUBELET_UNIT, WANTED_UNITS } from '../support/paths.ts';

const PRESET = '/etc/systemd/system-preset/10-nodeboot.preset';

type Units = { files: DesiredFile[]; findings: Finding[] };

/**
 * The daemon's unit, and the links that enable it and the kubelet, which `systemctl enable` could not make in an image
 * without systemd's help. `own` is the command that started this nodeboot, if that means anything in the image.
 */
export async function daemonFiles(files: Files, own: string[] | undefined): Promise<Units> {
  const [kubelet, unit] = await Promise.all([findUnit(files, 'kubelet'), findDaemonUnit(files, own)]);
  const { present: daemon, command } = unit;

  const enabling = async (name: string, linkTo: string): Promise<DesiredFile[]> =>
    (await files.stat(`${WANTED_UNITS}/${name}.service`)) ? [] : [{ path: `${WANTED_UNITS}/${name}.service`, linkTo }];
  const hint = 'Install the .deb or the .rpm, or copy it to /usr/bin/nodeboot.';
  const masked = [kubelet, daemon].filter((found) => found?.content === '');
  return {
    files: [
      ...(unit.file ? [unit.file] : []),
      // On a first boot, some distributions turn off each unit that no preset turns on.
      { path: PRESET, content: `${WRITTEN_BY_NODEBOOT}enable kubelet.service\nenable nodeboot.service\n` },
      ...(await enabling('kubelet', kubelet?.path ?? KUBELET_UNIT)),
      ...(await enabling('nodeboot', daemon?.path ?? DAEMON_UNIT)),
    ],
    findings: [
      ...masked.map((found) => fail('Units', `${found?.path} is masked`, "Run 'systemctl unmask' on it.")),
      command
        ? pass('Daemon', `nodeboot.service runs ${command.join(' ')}`)
        : fail('Daemon', 'nodeboot is not installed in the image', hint),
    ],
  };
}
