import {
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

/** A temporary folder with these files in it, removed after the test. A path that ends in a slash is a folder. */
export function makeTree(t, files = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'nodeboot-')));
  t.teardown(() => rmSync(root, { recursive: true, force: true }));
  writeTree(root, files);
  return root;
}

export function writeTree(root, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(path.endsWith('/') ? join(root, path) : dirname(join(root, path)), { recursive: true });
    if (!path.endsWith('/'))
      writeFileSync(join(root, path), content, { mode: String(content).startsWith('#!') ? 0o755 : 0o644 });
  }
}

/** Every file and link below a folder, but for /run. With `stamps`, even writing the same content again shows. */
export function readTree(root, { stamps = false } = {}) {
  const paths = readdirSync(root, { recursive: true }).filter((path) => !/^run(\/|$)/.test(path));
  return Object.fromEntries(
    paths.sort().flatMap((path) => {
      const info = lstatSync(join(root, path));
      if (!info.isFile() && !info.isSymbolicLink()) return [];
      const content = info.isFile() ? readFileSync(join(root, path), 'utf8') : `-> ${readlinkSync(join(root, path))}`;
      return [[`/${path}`, stamps ? `${info.ino} ${info.mtimeMs} ${content}` : content]];
    }),
  );
}
