import { renderDaemonUnit } from '../daemon/unit.render.ts';
import type { DesiredFile } from '../engine/files.ts';
import type { Files } from '../host/files.ts';
import { findProgram } from '../host/find-program.ts';
import { parseUnit } from '../kubelet/command-line.ts';
import { WRITTEN_BY_NODEBOOT, isWrittenByNodeboot } from '../kubelet/configuration.render.ts';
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
  const [kubelet, daemon] = await Promise.all([findUnit(files, 'kubelet'), findUnit(files, 'nodeboot')]);
  const present = daemon ? parseUnit([daemon]).execStart.map(({ text }) => text) : [];
  const works = present.length > 0 && (await isInstalled(files, present));
  const installed = await findProgram(files, 'nodeboot');
  // The bundle needs the Node.js that runs it now, which systemd's PATH may lack.
  const command = works ? present.slice(0, -1) : installed && (own?.length ?? 1) === 1 ? [installed] : own;
  const isOwnUnit = !daemon || isWrittenByNodeboot(daemon.content);
  const unit = { path: DAEMON_UNIT, content: WRITTEN_BY_NODEBOOT + renderDaemonUnit(command ?? ['/usr/bin/nodeboot']) };

  const enabling = async (name: string, linkTo: string): Promise<DesiredFile[]> =>
    (await files.stat(`${WANTED_UNITS}/${name}.service`)) ? [] : [{ path: `${WANTED_UNITS}/${name}.service`, linkTo }];
  const hint = 'Install the .deb or the .rpm, or copy it to /usr/bin/nodeboot.';
  const masked = [kubelet, daemon].filter((found) => found?.content === '');
  return {
    files: [
      ...(isOwnUnit ? [unit] : []),
      // On a first boot, some distributions turn off each unit that no preset turns on.
      { path: PRESET, content: `${WRITTEN_BY_NODEBOOT}enable kubelet.service\nenable nodeboot.service\n` },
      ...(await enabling('kubelet', kubelet?.path ?? KUBELET_UNIT)),
      ...(await enabling('nodeboot', daemon?.path ?? DAEMON_UNIT)),
    ],
    findings: [
      ...masked.map((found) => fail('Units', `${found?.path} is masked`, "Run 'systemctl unmask' on it.")),
      works || (isOwnUnit && command)
        ? pass('Daemon', `nodeboot.service runs ${command?.join(' ')}`)
        : fail('Daemon', 'nodeboot is not installed in the image', hint),
    ],
  };
}

async function isInstalled(files: Files, words: string[]): Promise<boolean> {
  const found = await Promise.all(words.filter((word) => word.startsWith('/')).map((path) => files.stat(path)));
  return found.every(Boolean);
}
