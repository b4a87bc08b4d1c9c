import { existsSync, readFileSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

// The packages of GCC's libraries hold only their exception to this licence.
const GPL = '/usr/share/common-licenses/GPL-3';

/** The licences of the conda packages in `prefix` that hold any of `paths`, with that of Node.js first. */
export function condaLicences(prefix, paths) {
  const records = readdirSync(join(prefix, 'conda-meta'))
    .filter((name) => name.endsWith('.json'))
    .map((name) => JSON.parse(readFileSync(join(prefix, 'conda-meta', name), 'utf8')));
  return records
    .filter(({ files }) => files.some((file) => paths.includes(join(prefix, file))))
    .sort((a, b) => (b.name === 'nodejs') - (a.name === 'nodejs'))
    .map(({ name, version, license, files, link }) => ({
      title: `${name === 'nodejs' ? 'Node.js' : name} ${version} (${license})`,
      files: [
        ...filesBelow(join(link.source, 'info/licenses')),
        ...files.filter((file) => file.startsWith('share/licenses/')).map((file) => join(prefix, file)),
        ...(license.startsWith('GPL-3.0') ? [GPL] : []),
      ],
    }));
}

const filesBelow = (folder) =>
  (existsSync(folder) ? readdirSync(folder, { recursive: true }) : [])
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile());
