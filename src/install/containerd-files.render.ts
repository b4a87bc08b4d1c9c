import { stringify } from 'smol-toml';
import { USUAL_FOLDERS } from '../host/exec.ts';
import { WRITTEN_BY_NODEBOOT } from '../kubelet/configuration.render.ts';
import { unitWord } from '../kubelet/systemd-units.render.ts';
import { HOSTS_FOLDER } from '../runtime/registries/places.ts';
import { checksumOf } from '../support/checksum.ts';
import { OPT_BIN } from './store.ts';

export const CONTAINERD_ENV_FILE = '/etc/default/containerd';
export const CONTAINERD_PRESET = '/etc/systemd/system-preset/10-nodeboot-containerd.preset';

/** containerd looks for runc on its PATH, and systemd's lacks /opt/bin. */
export const renderContainerdUnit = (program: string): string => `${WRITTEN_BY_NODEBOOT}\
[Unit]
Description=containerd container runtime
After=network.target dbus.service

[Service]
Type=notify
# For proxy settings.
EnvironmentFile=-${CONTAINERD_ENV_FILE}
${program.startsWith(OPT_BIN) ? `Environment=PATH=${USUAL_FOLDERS.join(':')}\n` : ''}\
ExecStartPre=-/sbin/modprobe overlay
ExecStart=${unitWord(program)}
Restart=always
RestartSec=5
# Containers outlive a restart, and their cgroups are the runtime's to manage.
KillMode=process
Delegate=yes
LimitCORE=infinity
# Pods inherit it. Without it they get systemd's 1,024.
LimitNOFILE=1048576
LimitNPROC=infinity
TasksMax=infinity
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
`;

// On a first boot, some distributions turn off each unit that no preset turns on.
export const CONTAINERD_PRESET_TEXT = `${WRITTEN_BY_NODEBOOT}enable containerd.service\n`;

export interface ContainerdSettings {
  pauseImage: string;
  cgroupDriver: string;
  /** The host is itself a container that may not lower a process's OOM score, and runc fails when it tries. */
  restrictsOomScore: boolean;
}

/** In the format that this containerd reads without converting it. */
export function renderContainerdConfig(version: string, settings: ContainerdSettings): string {
  const runc = {
    runtime_type: 'io.containerd.runc.v2',
    options: { SystemdCgroup: settings.cgroupDriver === 'systemd' },
  };
  const runtime = {
    ...(settings.restrictsOomScore && { restrict_oom_score_adj: true }),
    containerd: { runtimes: { runc } },
  };
  const registry = { config_path: HOSTS_FOLDER };
  const images = { pinned_images: { sandbox: settings.pauseImage }, registry };
  const config = version.startsWith('1.')
    ? {
        version: 2,
        plugins: { 'io.containerd.grpc.v1.cri': { sandbox_image: settings.pauseImage, ...runtime, registry } },
      }
    : { version: 3, plugins: { 'io.containerd.cri.v1.images': images, 'io.containerd.cri.v1.runtime': runtime } };
  return sealed(`${stringify(config).trimEnd()}\n`);
}

/** Of a config that `renderContainerdConfig` made. */
export const settingsOfConfig = (text: string): Pick<ContainerdSettings, 'pauseImage' | 'cgroupDriver'> => ({
  pauseImage: /^sandbox\w* = "(.*)"$/m.exec(text)?.[1] ?? '',
  cgroupDriver: text.includes('SystemdCgroup = true') ? 'systemd' : 'cgroupfs',
});

/** The proxy variables for containerd's pulls, or undefined where there is no proxy. */
export function renderProxyEnv(env: Record<string, string | undefined>): string | undefined {
  const settings = ['HTTP_PROXY', 'HTTPS_PROXY', 'NO_PROXY'].flatMap((name) => {
    const value = (env[name] || env[name.toLowerCase()])?.trim();
    return value ? [`${name}="${value.replaceAll(/["\\$`]/g, '\\$&')}"\n`] : [];
  });
  return settings.some((line) => line.startsWith('HTTP')) ? sealed(settings.join('')) : undefined;
}

// People edit these files, and no record of them outlives a reset or gets into an image. So each holds its own checksum.
const sealed = (text: string): string =>
  `# Written by nodeboot, which leaves it alone once it is edited. ${checksumOf(text).slice(0, 16)}\n${text}`;

export const isUnedited = (text: string): boolean => text === sealed(text.slice(text.indexOf('\n') + 1));
