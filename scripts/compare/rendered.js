// Collects what a tool has rendered, from a host's folders or from a dry run's output, by name of file or object.
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { objectName } from '../../src/support/object.ts';
import { parseYamlFields } from '../../src/support/yaml.ts';

/** The objects that kubeadm's dry run would create. Each follows two lines in brackets. */
export const createdByKubeadm = (output) =>
  byName(
    output
      .split(/^(?=\[dryrun\] Would perform)/m)
      .filter((block) => block.includes('action CREATE'))
      .map((block) => parseYamlFields(block.split(/^\[.*\n/m)[2])),
  );

/** The files and objects that nodeboot's dry run would create, from its diffs. */
export function shownInFull(output) {
  const created = [...output.matchAll(/^\+\+\+ (.*)\n@@ .*\n((?:\+.*\n)*)/gm)].map(([, path, lines]) => ({
    path,
    text: lines.replaceAll(/^\+/gm, ''),
  }));
  return {
    files: byLastName(created.filter(({ path, text }) => /\.(yaml|env)$/.test(path) || text.startsWith('-----'))),
    objects: byName(created.filter(({ path }) => path.startsWith('/api')).map(({ text }) => parseYamlFields(text))),
  };
}

// Secrets hold tokens, which are random and which nodeboot does not show.
const byName = (objects) =>
  Object.fromEntries(objects.filter(({ kind }) => kind !== 'Secret').map((object) => [objectName(object), object]));

const NODEBOOTS_OWN = /nodeboot|\/systemd\/|\/kubelet\/pki\//;

/** kubeadm's dry run puts every file into one folder, so a file goes by its last name. The manifests have the paths. */
const byLastName = (files) =>
  Object.fromEntries(
    files
      .filter(({ path }) => !NODEBOOTS_OWN.test(path))
      .map(({ path, text }) => [/(etcd\/)?[^/]+$/.exec(path)[0], text]),
  );

export async function filesBelow(host, folders) {
  const paths = (await Promise.all(folders.map(host.path)))
    .filter(existsSync)
    .flatMap((root) => readdirSync(root, { recursive: true, withFileTypes: true }))
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name));
  return byLastName(paths.map((path) => ({ path, text: readFileSync(path, 'utf8') })));
}
