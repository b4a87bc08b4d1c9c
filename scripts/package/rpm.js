import { copyFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { projectRoot } from '../install.js';
import { PRIVATE_FOLDER } from '../lts.js';
import { SUMMARY, VERSION, manifest, writeTree } from './contents.js';
import { execaSync } from '../run.js';

const ARCHITECTURES = { x64: 'x86_64', arm64: 'aarch64', arm: 'armv7hl', ppc64: 'ppc64le' };

/** Writes the .rpm into the release's folder, and gives its name. */
export function buildRpm({ node, folder, revision = '1', licences, contents }, work) {
  const tree = join(work, 'tree');
  writeTree(tree, { ...contents, '/usr/share/licenses/nodeboot/LICENSES': licences });
  const architecture = ARCHITECTURES[node.arch] ?? node.arch;
  const name = `nodeboot-${VERSION}-${revision}.${architecture}.rpm`;
  const carried = node.carried.map((path) => basename(path).replaceAll(/[.+]/g, '[$&]'));
  const macros = {
    ...{ _topdir: work, _tmppath: work, _dbpath: join(work, 'db'), _rpmdir: work, _rpmfilename: name },
    nodeboot_tree: tree,
    nodeboot_version: VERSION,
    nodeboot_revision: revision,
    nodeboot_summary: SUMMARY,
    nodeboot_description: manifest.description,
    nodeboot_license: manifest.license,
    nodejs_version: node.version,
    ...(carried.length > 0 && { private_folder: PRIVATE_FOLDER, __requires_exclude: `^(${carried.join('|')})` }),
  };
  const defines = Object.entries(macros).map(([macro, value]) => `--define=${macro} ${value}`);
  const spec = join(projectRoot, 'scripts/rpm/nodeboot.spec');
  execaSync('rpmbuild', ['-bb', '--quiet', `--target=${architecture}`, ...defines, spec], {
    stdio: ['ignore', 'ignore', 2],
  });
  copyFileSync(join(work, name), join(folder, name));
  return name;
}
