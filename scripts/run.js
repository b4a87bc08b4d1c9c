import './install.js';

// A static import would be resolved before install.js has put the package in place.
export const { execaSync } = await import('execa');

/** Throws `message` unless the program starts. */
export function requireProgram(name, message) {
  if (execaSync(name, ['--version'], { reject: false }).failed) throw new Error(message);
}
