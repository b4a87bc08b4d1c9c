// What the tests of machine images share: the release, Packer, and booting a host with user-data.
import { existsSync } from 'node:fs';
import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { LAB_NAME, eventually, lab, publish, startHost } from './lab.js';

export const projectPath = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export async function findDeb() {
  const name = (await readdir(projectPath('release'))).find((file) => file.endsWith('.deb'));
  return projectPath(`release/${name}`);
}

/** What the executable prints for `user-data ARGS`. */
export const userData = async (args) =>
  (await execa(projectPath('release/nodeboot'), ['user-data', ...args.split(' ')])).stdout;

export async function inScratch(work) {
  const folder = await mkdtemp(join(tmpdir(), 'nodeboot-'));
  return work(folder).finally(() => rm(folder, { recursive: true }));
}

/** Reboots a host as a new cloud instance. */
export const bootWith = (host, text) =>
  inScratch(async (folder) => {
    await writeFile(join(folder, 'user-data'), text);
    await lab(['user-data', host.name, join(folder, 'user-data')]);
  });

/** A host with neither nodeboot nor Node.js. */
export async function startBareHost(...args) {
  const host = await startHost(...args);
  await host.sh('rm -f /usr/local/bin/nodeboot /usr/local/bin/node');
  return host;
}

async function installPacker() {
  const prefix = `${process.env.LAB_DIR ?? '/var/tmp/nodeboot-lab'}/packer`;
  if (!existsSync(`${prefix}/bin/packer`))
    await execa('micromamba', ['create', '-y', '-q', '-p', prefix, '-c', 'conda-forge', 'packer']);
  return `${prefix}/bin/packer`;
}

/** Validates the example template, and runs it with these variables against a host over ssh. Gives Packer's output. */
export const runPacker = (host, settings) =>
  inScratch(async (folder) => {
    await host.sh(
      `ssh-keygen -q -t ed25519 -N '' -f /run/key && install -D -m 600 /run/key.pub /root/.ssh/authorized_keys`,
    );
    await host.sh('systemctl start ssh');
    await writeFile(join(folder, 'key'), await host.read('/run/key'), { mode: 0o600 });
    const variables = {
      deb: await findDeb(),
      ...settings,
      ssh_host: host.address,
      ssh_private_key_file: join(folder, 'key'),
    };
    const args = [
      ...Object.entries(variables).map(([name, value]) => `-var=${name}=${value}`),
      projectPath('examples/packer'),
    ];
    const packer = ['netns', 'exec', `${LAB_NAME}-hub`, await installPacker()];
    const options = { cwd: folder, env: { CHECKPOINT_DISABLE: '1', PACKER_NO_COLOR: '1', HOME: folder } };
    await execa('ip', [...packer, 'validate', ...args], options);
    return (await execa('ip', [...packer, 'build', ...args], options)).stdout;
  });

/** The arguments of the kubelet that runs now. */
export const kubeletArgs = async (host) =>
  (await host.sh('cat /proc/$(systemctl show -P MainPID kubelet)/cmdline')).split('\0');

/** What the daemon serves on the port that the example's config names. */
export const metrics = (host, path = 'metrics') => host.sh(`curl -s http://127.0.0.1:10270/${path}`);

export const untilHealth = (host, pattern) =>
  eventually(`health to be ${pattern}`, async () => pattern.test(await metrics(host, 'healthz')));

const passCount = async (host) =>
  [...(await metrics(host)).matchAll(/^nodeboot_passes_total\S+ (\d+)/gm)].reduce(
    (sum, [, count]) => sum + Number(count),
    0,
  );

/** Asks for a pass, and waits until one has ended. */
export async function reload(host) {
  const before = await passCount(host);
  await host.sh('systemctl reload nodeboot');
  await eventually('a pass', async () => (await passCount(host)) > before);
}

/** Puts the executable on the lab's mirror, and gives its URL and checksum. */
export async function publishExecutable(mirror) {
  const [file, path] = [projectPath('release/nodeboot'), 'lab.invalid/nodeboot'];
  await publish(path, file);
  return { url: `${mirror}/${path}`, sha256: (await execa('sha256sum', [file])).stdout.split(' ')[0] };
}
