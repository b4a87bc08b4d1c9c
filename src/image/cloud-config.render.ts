import { isUtf8 } from 'node:buffer';
import { gzipSync } from 'node:zlib';
import type { Command } from '../config/options.ts';
import { NodebootError } from '../support/errors.ts';
import { DAEMON_UNIT, NO_JOIN_FILE } from '../support/paths.ts';
import { shellWord } from '../support/shell.ts';
import { toYaml } from '../support/yaml.ts';
import type { MachineFile } from './carried.observe.ts';

export interface Download {
  /** For an image without nodeboot: the URL of the executable, and its SHA-256. */
  download?: string;
  downloadSha256?: string;
}

export function renderCloudConfig(files: MachineFile[], command: Command, download: Download): string {
  const cloudConfig = {
    write_files: files.map(({ path, content, isProgram }) => ({
      path,
      ...encoded(content),
      owner: 'root:root',
      permissions: isProgram ? '0700' : '0600',
    })),
    runcmd: [['sh', '-ec', [...downloadLines(download), ...startLines(command)].join('\n')]],
  };
  return `#cloud-config\n${toYaml(cloudConfig)}`;
}

// Shorter text stays readable.
const COMPRESSED_FROM = 4096;

function encoded(content: string | Buffer): { content: string; encoding?: string } {
  const bytes = Buffer.from(content);
  if (bytes.length < COMPRESSED_FROM && isUtf8(bytes) && !bytes.includes(0)) return { content: bytes.toString() };
  return { content: gzipSync(bytes, { level: 9 }).toString('base64'), encoding: 'gz+b64' };
}

function downloadLines({ download, downloadSha256 }: Download): string[] {
  if (download === undefined && downloadSha256 === undefined) return [];
  if (!/^https?:\/\/\S+$/.test(download ?? '') || !/^[\da-f]{64}$/i.test(downloadSha256 ?? '')) {
    const message = '--download takes an http or https URL, and --download-sha256 the 64 hex digits of what it serves';
    throw new NodebootError('USAGE', message, 'Give both. SHA256SUMS, in the release, has the digits.');
  }
  const [suffix = ''] = /\.(deb|rpm)(?=$|[?#])/.exec(download ?? '') ?? [];
  const draft = `$bin/.nodeboot-download${suffix}`;
  const install = { '.deb': 'dpkg -i', '.rpm': 'rpm -U --replacepkgs' }[suffix];
  return [
    // Where /usr is read-only, programs go to /opt/bin.
    'bin=/usr/local/bin; [ -w $bin ] || { bin=/opt/bin; mkdir -p $bin; }',
    `curl -fsSLg --retry 10 --retry-connrefused -o ${draft} ${shellWord(download ?? '')}`,
    `echo "${downloadSha256}  ${draft}" | sha256sum -c -`,
    ...(install ? [`${install} ${draft}`, `rm ${draft}`] : [`chmod 755 ${draft}`, `mv ${draft} $bin/nodeboot`]),
  ];
}

/**
 * On a baked image the daemon has begun by now. Elsewhere its first reconcile runs here, so that a failure shows in
 * cloud-init's status, and the daemon then goes on trying. What init prints would stay in cloud-init's log.
 */
function startLines(command: Command): string[] {
  const quiet = command === 'init' ? ' --skip-token-print --skip-certificate-key-print' : '';
  return [
    'PATH="$PATH:/usr/local/bin:/opt/bin"',
    `[ -d /run/systemd/system ] || exec nodeboot ${command}${quiet}`,
    'if systemctl --quiet is-enabled nodeboot.service 2>/dev/null; then exit; fi',
    `systemctl cat nodeboot.service >/dev/null 2>&1 || { unit=$(nodeboot daemon unit); printf '%s\\n' "$unit" >${DAEMON_UNIT}; }`,
    `rm -f ${NO_JOIN_FILE}`,
    'systemctl --quiet enable nodeboot.service',
    "trap 'systemctl start --no-block nodeboot.service' EXIT",
    'nodeboot daemon pass --join-only',
  ];
}
