import { missingLicence } from '../executable/node.js';
import { requireProgram } from '../run.js';

/** The libraries, besides the C library, that every host can have, and their Debian packages. */
export const HOST_LIBRARIES = { 'libstdc++': 'libstdc++6', libgcc_s: 'libgcc-s1 | libgcc1', libatomic: 'libatomic1' };

/** Refuses a Node.js that hosts could not run, or that may not be passed on. */
export function checkPackageable(node) {
  if (!node.glibc) throw new Error(`The packages need a Node.js that is built for glibc, and ${node.path} is not`);
  const unknown = node.needed.filter((name) => !(name in HOST_LIBRARIES) && !/^lib(c|m|dl|rt|pthread)$/.test(name));
  if (unknown.length > 0) {
    const fix = 'Use --lts, or name a self-contained one with --node';
    throw new Error(`${node.path} needs ${unknown.join(', ')}, which hosts may lack. ${fix}`);
  }
  const problem = missingLicence(node);
  if (problem) throw new Error(problem);
}

export function checkTools() {
  for (const [tool, debian] of Object.entries({ 'dpkg-deb': 'dpkg', rpmbuild: 'rpm' }))
    requireProgram(tool, `The packages need ${tool}. On Debian, run: apt-get install ${debian}`);
}
