import { existsSync, readFileSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { projectRoot } from './install.js';

/** The licences of all that the executable holds: nodeboot, its dependencies, and the Node.js at `node`. */
export function collectLicences(node) {
  const { packages } = JSON.parse(readFileSync(join(projectRoot, 'package-lock.json'), 'utf8'));
  const shipped = Object.entries(packages).filter(([path, { dev }]) => !dev && existsSync(join(projectRoot, path)));
  return [
    ...shipped.map(([path, { name = path.split('node_modules/').at(-1), version, license }]) =>
      notice(`${name} ${version} (${license})`, join(projectRoot, path)),
    ),
    notice('Node.js (MIT)', join(dirname(realpathSync(node)), '..')),
  ].join('\n');
}

function notice(title, folder) {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  if (!file && title.startsWith('Node.js')) console.warn(`warning: ${folder} has no LICENSE of Node.js to pass on`);
  return `==== ${title} ====\n${file ? `\n${readFileSync(join(folder, file), 'utf8').trim()}\n` : ''}`;
}
