// From files to checked manifests.
import test from 'ava';
import { parseAddons, readAddonSources } from '../../src/addons/read.observe.ts';
import { createFiles } from '../../src/host/files.ts';
import { core, deployment, manifestText } from '../helpers/addons.js';
import { makeTree } from '../helpers/tree.js';

const read = async (t, files, paths = Object.keys(files)) =>
  parseAddons(await readAddonSources(createFiles(makeTree(t, files)), paths));
const objectsOf = ([{ manifests }]) => manifests.map(({ object }) => object);

const OBJECTS = [core('ConfigMap', 'a', { data: { text: 'é\nb\n' } }), deployment('web')];
const TEXT = manifestText(...OBJECTS);
const SECRET = 'apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n';

test('files as people and tools save them give the same objects', async (t) => {
  const history = { uid: 'u', resourceVersion: '7', creationTimestamp: null, managedFields: [], namespace: '' };
  const printed = OBJECTS.map((item) => ({ ...item, metadata: { ...item.metadata, ...history } }));
  const { apiVersion, kind, ...bare } = OBJECTS[0];
  for (const [name, content] of Object.entries({
    windows: `\uFEFF${TEXT.replaceAll('\n', '\r\n')}`,
    powershell: Buffer.from(`\uFEFF${TEXT.replaceAll('\n', '\r\n')}`, 'utf16le'),
    helm: `---\n# Source: a\n---\n${TEXT}---\n\n---\nnull\n...\n`,
    kubectl: JSON.stringify({ apiVersion: 'v1', kind: 'List', items: printed }, undefined, '\t'),
    typed: manifestText({ apiVersion, kind: `${kind}List`, items: [bare] }, { kind: 'List', items: null }, OBJECTS[1]),
    twice: `${TEXT}---\n${TEXT}`,
  }))
    t.deepEqual(objectsOf(await read(t, { '/a.yaml': content })), OBJECTS, name);
});

test('a folder is one add-on, of the manifests in and below it', async (t) => {
  const files = { '/app/a.YML': manifestText(OBJECTS[0]), '/app/b/c.json': JSON.stringify(OBJECTS[1]) };
  const addons = await read(t, { ...files, '/app/README.md': '# App', '/app/.a.yaml': ':' }, ['/app']);
  t.deepEqual([addons[0].name, objectsOf(addons)], ['app', OBJECTS]);
  await t.throwsAsync(read(t, { ...files, '/app.yaml': TEXT }, ['/app', '/app.yaml']), {
    message: /both be the add-on app/,
  });
  await t.throwsAsync(read(t, {}, ['/app']), { message: /no such file or folder/ });
});

test('a bad manifest is refused with its line, and no value is quoted', async (t) => {
  for (const [text, message] of [
    ['# nothing\n', /^\/a\.yaml: holds no object/],
    ['404: Not Found\n', /:1: expected apiVersion/],
    ['<!DOCTYPE html>\n', /:1: expected an object/],
    ['apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n', /:1: this is a tool's config/],
    ['apiVersion: apps/v1\nkind: Deploymnet\nmetadata: {name: a}\n', /:2: .*nearest known one is Deployment/],
    ['apiVersion: v1\nkind: Pod\nmetadata:\n  name: {{ .Name }}\n', /:4: .*template/],
    ['apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n', /:4: expected metadata\.name/],
    [manifestText(core('ConfigMap', 'kubeadm-config', { metadata: { namespace: 'kube-system' } })), /:1: .*settings/],
    [`${SECRET}stringData: {p: hunter1}\n---\n${SECRET}`, /:6: .* also in \/a\.yaml:1/],
    [`${SECRET}stringData:\n  p: 123456\n`, /:5: expected text for "p"/],
    [`${SECRET}data:\n  p: hunter2\n`, /:5: expected base64 for "p"/],
    ...['*hunter2', '!hunter2', '|hunter2', 'hunter2: x'].map((value) => [
      `${SECRET}stringData:\n  p: ${value}\n`,
      /:5: /,
    ]),
  ]) {
    const error = await t.throwsAsync(read(t, { '/a.yaml': text }), { code: 'CONFIG_INVALID', message });
    t.notRegex(error.message, /hunter|123456/);
  }
});

test("a Secret's stringData becomes data, and outranks it", async (t) => {
  const text = `${SECRET}data:\n  a: eA==\n  b: |\n    eH\n    g=\nstringData: {a: é, c: null}\n`;
  const data = { a: 'w6k=', b: 'eH\ng=\n', c: '' };
  t.deepEqual(objectsOf(await read(t, { '/a.yaml': text })), [core('Secret', 'a', { data })]);
});

test('input past the limits is refused', async (t) => {
  const aliases = Array.from({ length: 90 }, (_, index) => `  k${index}: *a\n`).join('');
  const swelling = `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: &a ${'x'.repeat(1e5)}\n${aliases}`;
  const half = `#${'x'.repeat(2 ** 22)}`;
  for (const [contents, message] of [
    [[half, half], /^\/app: larger than the limit of 8 MiB/],
    [[swelling, swelling], /^\/app\/1\.yaml:1: .*limit of 16 MiB/],
    [['['.repeat(200)], /limit of 128 levels/],
  ]) {
    const files = Object.fromEntries(contents.map((content, index) => [`/app/${index}.yaml`, content]));
    await t.throwsAsync(read(t, files, ['/app']), { code: 'CONFIG_INVALID', message });
  }
});
