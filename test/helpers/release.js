// Builds releases for the tests of the packages.
import { copyFile, readFile } from 'node:fs/promises';
import { execa } from 'execa';
import { projectPath } from './image.js';

/** Runs `npm run package`, checks SHA256SUMS, and gives the folder and the packages that it lists. */
export async function buildRelease(...args) {
  await execa(process.execPath, [projectPath('scripts/package.js'), ...args]);
  const folder = projectPath(args.includes('--lts') ? 'release/lts' : 'release');
  await execa('sha256sum', ['--check', 'SHA256SUMS'], { cwd: folder });
  const listed = (await readFile(`${folder}/SHA256SUMS`, 'utf8')).split(/\s+/);
  const [deb, rpm] = ['.deb', '.rpm'].map((end) => `${folder}/${listed.find((name) => name.endsWith(end))}`);
  return { folder, deb, rpm };
}

/** Copies a file to a host, and has a command such as `rpm -i` take it. */
export async function installWith(host, command, file) {
  const copy = `/root/nodeboot.${file.split('.').at(-1)}`;
  await copyFile(file, await host.path(copy));
  return host.attempt(`${command} ${copy}`);
}
