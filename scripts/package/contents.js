// What the .deb and the .rpm have in common. A file is { content, mode } or { linkTo }, under its path on a host.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { projectRoot } from '../install.js';
import { PRIVATE_FOLDER } from '../lts.js';
import { manPages } from './man-pages.js';

export const manifest = JSON.parse(readFileSync(join(projectRoot, 'package.json'), 'utf8'));

// To dpkg and rpm, only a tilde puts 1.0.0-rc.1 before 1.0.0.
export const VERSION = manifest.version.replace('-', '~');
export const SUMMARY = 'Kubernetes node bootstrap agent';

export const copyOf = (folder, name, mode = 0o644) => ({ content: readFileSync(join(folder, name)), mode });

/** The files of the release in `folder` with the executable in `source`, less its licences, for which each format has its own place. */
export const contentsOf = (node, source, folder) => ({
  ...(node.carried.length > 0
    ? withLibraries(node, source)
    : { '/usr/bin/nodeboot': copyOf(source, 'nodeboot', 0o755) }),
  '/usr/lib/systemd/system/nodeboot.service': copyOf(projectRoot, 'systemd/nodeboot.service'),
  '/usr/share/bash-completion/completions/nodeboot': copyOf(folder, 'nodeboot.bash'),
  ...manPages(manifest),
});

export function writeTree(root, files) {
  for (const [path, { content, mode, linkTo }] of Object.entries(files)) {
    const target = join(root, path);
    mkdirSync(dirname(target), { recursive: true });
    if (linkTo) symlinkSync(linkTo, target);
    else writeFileSync(target, content, { mode });
  }
}

/** The launcher finds its libraries in ../lib from its real path, so no other program sees them. */
function withLibraries({ carried }, folder) {
  const names = ['bin/nodeboot', ...carried.map((path) => `lib/${basename(path)}`)];
  return {
    ...Object.fromEntries(names.map((name) => [`${PRIVATE_FOLDER}/${name}`, copyOf(folder, name, 0o755)])),
    [`${PRIVATE_FOLDER}/lib/chunks`]: copyOf(folder, 'lib/chunks'),
    '/usr/bin/nodeboot': { linkTo: relative('/usr/bin', `${PRIVATE_FOLDER}/bin/nodeboot`) },
  };
}
