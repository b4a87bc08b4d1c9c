// Fills release/: the executable, a .deb of it, bash completion, licences and checksums. Usage: package.js [--node PATH]
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { projectRoot } from './install.js';
import { collectLicences } from './licences.js';

const { values } = parseArgs({ options: { node: { type: 'string', default: process.execPath } } });
const node = resolve(values.node);
const release = join(projectRoot, 'release');
const read = (path) => readFileSync(join(projectRoot, path));
const output = (program, ...args) => execFileSync(program, args, { encoding: 'utf8', stdio: ['ignore', 'pipe', 2] });
const digest = (algorithm, content) => createHash(algorithm).update(content).digest('hex');
const manifest = JSON.parse(read('package.json'));

const DEBIAN_ARCHITECTURES = { x64: 'amd64', arm: 'armhf', ppc64: 'ppc64el' };

function buildDeb() {
  const [arch, libc] = JSON.parse(
    output(node, '-p', 'JSON.stringify([process.arch, process.report.getReport().header.glibcVersionCompiler])'),
  );
  if (!libc) throw new Error(`A .deb needs a Node.js that is built for glibc, and ${node} is not`);
  const architecture = DEBIAN_ARCHITECTURES[arch] ?? arch;
  // To dpkg, only a tilde puts 1.0.0-rc.1 before 1.0.0.
  const version = manifest.version.replace('-', '~');
  const files = {
    'usr/bin/nodeboot': read('release/nodeboot'),
    'usr/lib/systemd/system/nodeboot.service': read('systemd/nodeboot.service'),
    'usr/share/bash-completion/completions/nodeboot': read('release/nodeboot.bash'),
    'usr/share/doc/nodeboot/copyright': read('release/LICENSES'),
  };
  const control = {
    Package: manifest.name,
    Version: version,
    Architecture: architecture,
    Maintainer: 'The nodeboot project',
    'Installed-Size': Math.ceil(Object.values(files).reduce((size, { length }) => size + length, 0) / 1024),
    Depends: [`libc6 (>= ${libc})`, ...otherLibraries()].join(', '),
    Section: 'admin',
    Priority: 'optional',
    Description: `Kubernetes node bootstrap agent\n ${manifest.description}.`,
  };
  const lines = (fields, format) => Object.entries(fields).map(format).join('');
  const tree = {
    ...files,
    ...Object.fromEntries(
      ['postinst', 'prerm', 'postrm'].map((name) => [`DEBIAN/${name}`, read(`scripts/deb/${name}`)]),
    ),
    'DEBIAN/control': lines(control, ([field, value]) => `${field}: ${value}\n`),
    'DEBIAN/md5sums': lines(files, ([path, content]) => `${digest('md5', content)}  ${path}\n`),
  };

  const name = `nodeboot_${version}_${architecture}.deb`;
  const work = mkdtempSync(join(release, '.deb-'));
  try {
    for (const [path, content] of Object.entries(tree)) {
      const target = join(work, 'tree', path);
      mkdirSync(dirname(target), { recursive: true });
      writeFileSync(target, content, { mode: /^(usr\/bin\/|DEBIAN\/p)/.test(path) ? 0o755 : 0o644 });
    }
    // Every dpkg reads gzip, and a machine that installs this as it boots unpacks it fastest.
    output('dpkg-deb', '--build', '--root-owner-group', '-Zgzip', '-z6', join(work, 'tree'), join(release, name));
  } finally {
    rmSync(work, { recursive: true });
  }
  return name;
}

/** The packages of what the embedded Node.js links to, besides the C library. */
function otherLibraries() {
  const packages = { 'libstdc++': 'libstdc++6', libgcc_s: 'libgcc-s1 | libgcc1', libatomic: 'libatomic1' };
  const linked = [...output('ldd', node).matchAll(/^\s*(lib[\w+-]+)\.so/gm)].map(([, library]) => library);
  const unknown = linked.filter((library) => !(library in packages) && !/^lib(c|m|dl|rt|pthread)$/.test(library));
  if (unknown.length > 0) {
    throw new Error(`${node} needs ${unknown.join(', ')}, which hosts may lack. Name a self-contained one with --node`);
  }
  return linked.flatMap((library) => packages[library] ?? []);
}

process.umask(0o022);
mkdirSync(release, { recursive: true });
for (const name of readdirSync(release).filter((file) => file.endsWith('.deb'))) rmSync(join(release, name));
execFileSync(process.execPath, [join(projectRoot, 'scripts/executable.js'), '--node', node], { stdio: 'inherit' });
writeFileSync(join(release, 'nodeboot.bash'), output(join(release, 'nodeboot'), 'completion', 'bash'));
writeFileSync(join(release, 'LICENSES'), collectLicences(node));

const names = ['nodeboot', buildDeb(), 'nodeboot.bash', 'LICENSES'];
const sums = names.map((name) => `${digest('sha256', read(`release/${name}`))}  ${name}\n`).join('');
writeFileSync(join(release, 'SHA256SUMS'), sums);
process.stdout.write(sums);
