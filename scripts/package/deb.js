import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { projectRoot } from '../install.js';
import { HOST_LIBRARIES } from './check.js';
import { SUMMARY, VERSION, copyOf, manifest, writeTree } from './contents.js';
import { execaSync } from '../run.js';

const ARCHITECTURES = { x64: 'amd64', arm: 'armhf', ppc64: 'ppc64el' };

/** Writes the .deb into the release's folder, and gives its name. */
export function buildDeb({ node, folder, revision, licences, contents }, work) {
  const files = { ...contents, '/usr/share/doc/nodeboot/copyright': licences };
  const plain = Object.entries(files).filter(([, { content }]) => content);
  const control = {
    Package: manifest.name,
    Version: revision ? `${VERSION}-${revision}` : VERSION,
    Architecture: ARCHITECTURES[node.arch] ?? node.arch,
    Maintainer: 'The nodeboot project',
    'Installed-Size': Math.ceil(plain.reduce((size, [, { content }]) => size + content.length, 0) / 1024),
    Depends: [`libc6 (>= ${node.glibc})`, ...node.needed.flatMap((name) => HOST_LIBRARIES[name] ?? [])].join(', '),
    Section: 'admin',
    Priority: 'optional',
    Description: `${SUMMARY}\n ${manifest.description}.`,
  };
  const script = (name) => [`DEBIAN/${name}`, copyOf(projectRoot, `scripts/deb/${name}`, 0o755)];
  const tree = join(work, 'tree');
  writeTree(tree, {
    ...files,
    ...Object.fromEntries(['postinst', 'prerm', 'postrm'].map(script)),
    'DEBIAN/control': lines(Object.entries(control).map(([field, value]) => `${field}: ${value}`)),
    'DEBIAN/md5sums': lines(plain.map(([path, { content }]) => `${md5(content)}  ${path.slice(1)}`)),
  });

  const name = `nodeboot_${control.Version}_${control.Architecture}.deb`;
  // Every dpkg reads gzip, and a machine that installs this as it boots unpacks it fastest.
  const args = ['--build', '--root-owner-group', '-Zgzip', '-z6', tree, join(folder, name)];
  execaSync('dpkg-deb', args, { stdio: ['ignore', 'ignore', 2] });
  return name;
}

const lines = (list) => ({ content: `${list.join('\n')}\n`, mode: 0o644 });
const md5 = (content) => createHash('md5').update(content).digest('hex');
