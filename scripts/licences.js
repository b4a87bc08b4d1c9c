import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot } from './install.js';

/** The licences of all that the executable holds: nodeboot, its dependencies, and those given for its Node.js. */
export function collectLicences(ofNode) {
  const { packages } = JSON.parse(readFileSync(join(projectRoot, 'package-lock.json'), 'utf8'));
  const shipped = Object.entries(packages).filter(([path, { dev }]) => !dev && existsSync(join(projectRoot, path)));
  const own = shipped.map(([path, { name = path.split('node_modules/').at(-1), version, license }]) => ({
    title: `${name} ${version} (${license})`,
    files: readdirSync(join(projectRoot, path))
      .filter((file) => /^licen[cs]e/i.test(file))
      .map((file) => join(projectRoot, path, file)),
  }));
  return [...own, ...ofNode].map(notice).join('\n');
}

const notice = ({ title, files }) =>
  `==== ${title} ====\n${files.map((file) => `\n${readFileSync(file, 'utf8').trim()}\n`).join('')}`;
