import { isDeepStrictEqual } from 'node:util';
import {
  isWrittenByNodeboot,
  parseKubeadmWritten,
  renderInstanceConfig,
  renderKubeletConfig,
} from '../kubelet/configuration.render.ts';
import { renderEnvFile } from '../kubelet/env-file.render.ts';
import { renderModules, renderSysctls } from '../kubelet/kernel-settings.render.ts';
import { renderOpenRcConf, renderOpenRcScript } from '../kubelet/openrc-service.render.ts';
import { type ServiceInputs, renderDropIn, renderUnit } from '../kubelet/systemd-units.render.ts';
import { isHardened } from '../manifests/hardening.ts';
import * as paths from '../support/paths.ts';
import type { KubeletSettings, NodeFile } from './inputs.ts';

/** With the present text of the files that nodeboot shares with other programs. */
export interface FileInputs extends ServiceInputs {
  config?: string;
  /** kubelet.service, wherever systemd finds it. */
  unit?: string;
  openRcScript?: string;
  openRcConf?: string;
}

/**
 * The files of every node. This list is all that a new one needs: the dry run, `status`, the daemon's repair, undo,
 * `bake` and `reset` follow from it.
 */
export function kubeletFiles(
  { facts, flags, config, sysctls, settings }: KubeletSettings,
  present: FileInputs,
): NodeFile[] {
  // A file of kubeadm's that already says the same is left alone, which spares the kubelet a restart.
  const kubeadms = isDeepStrictEqual(parseKubeadmWritten(present.config), config) ? present.config : undefined;
  const files = [
    { path: paths.KUBELET_ENV_FILE, content: renderEnvFile(flags, facts.initSystem.value) },
    { path: paths.KUBELET_CONFIG, content: kubeadms ?? renderKubeletConfig(config) },
    { path: paths.KUBELET_INSTANCE_CONFIG, content: renderInstanceConfig(facts.criSocket.value) },
    { path: paths.SYSCTL_FILE, content: renderSysctls(sysctls) },
    { path: paths.MODULES_FILE, content: renderModules() },
    ...(facts.initSystem.value === 'openrc' ? openRcFiles(present) : systemdFiles(present)),
  ];
  const closed = isHardened(settings.clusterConfig)
    ? [paths.KUBELET_CONFIG, paths.KUBELET_UNIT, paths.KUBELET_DROP_IN]
    : [];
  return files.map((file) => (closed.includes(file.path) ? { ...file, mode: 0o600 } : file));
}

const isOurs = (text: string | undefined): boolean => text === undefined || isWrittenByNodeboot(text);

const systemdFiles = ({ unit, ...service }: FileInputs): NodeFile[] => [
  ...(isOurs(unit) ? [{ path: paths.KUBELET_UNIT, content: renderUnit(service) }] : []),
  { path: paths.KUBELET_DROP_IN, content: renderDropIn(service) },
];

function openRcFiles({ openRcScript, openRcConf = '', ...service }: FileInputs): NodeFile[] {
  const script = isOurs(openRcScript) ? renderOpenRcScript(service) : undefined;
  return [
    ...(script ? [{ path: paths.OPENRC_SCRIPT, content: script, mode: 0o755 }] : []),
    { path: paths.OPENRC_CONF, content: renderOpenRcConf(service, openRcConf, script ?? openRcScript ?? '') },
  ];
}
