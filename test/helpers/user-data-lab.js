// Stock hosts that boot from the user-data of examples/terraform.
import { appendFile, cp as copy, mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { projectPath, publishExecutable } from './image.js';
import { eventually, startMirror } from './lab.js';

const MINUTES = 60_000;

/** Gives a copy of the example's folder, in which its script has run. The mirror has all `versions`. */
export async function writeUserData(endpoint, ...versions) {
  await execa(process.execPath, [projectPath('scripts/executable.js')]);
  const mirror = await startMirror(...versions);
  const { url, sha256 } = await publishExecutable(mirror);
  const folder = await mkdtemp(join(tmpdir(), 'nodeboot-'));
  await copy(projectPath('examples/terraform'), folder, { recursive: true });
  await appendFile(join(folder, 'cluster.yaml'), 'registries:\n  "*": {mirrors: ["http://10.77.0.1:5000"]}\n');
  const options = ['--mirror', mirror, '--download', url, '--download-sha256', sha256];
  await execa(join(folder, 'user-data.sh'), [endpoint, versions[0], ...options], {
    env: { PATH: `${projectPath('release')}:${process.env.PATH}` },
  });
  return folder;
}

/** A stock host has no kubectl. */
export async function withKubectl(host) {
  await eventually(
    `${host.name} to be a control plane`,
    () => host.sh('test -s /etc/kubernetes/admin.conf && command -v kubectl'),
    10 * MINUTES,
  );
  return host;
}

export const untilHealthy = (host) =>
  eventually(`${host.name} to be healthy`, () => host.sh('sleep 5; nodeboot status'), 10 * MINUTES);
