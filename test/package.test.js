import { cp, mkdir, mkdtemp, readdir, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import test from 'ava';
import { execa } from 'execa';
import { ROOT, codeInPages, readText } from './helpers/docs.js';

const project = fileURLToPath(ROOT);
const manifest = JSON.parse(readText('package.json'));

// Packs a copy, since packing rebuilds the command that other tests run. The package gets no development dependency.
test.before(async (t) => {
  const folder = await mkdtemp(join(tmpdir(), 'nodeboot-package-'));
  const [source, app] = [join(folder, 'source'), join(folder, 'app')];
  const installed = join(app, 'node_modules/nodeboot');
  Object.assign(t.context, { folder, app, installed });
  for (const name of ['package.json', 'tsconfig.json', 'src', 'scripts', 'docs', 'systemd'])
    await cp(join(project, name), join(source, name), { recursive: true });
  await symlink(join(project, 'node_modules'), join(source, 'node_modules'));
  await execa('npm', ['pack', '--offline', '--pack-destination', folder], { cwd: source });

  await mkdir(installed, { recursive: true });
  await execa('tar', [
    '-xf',
    join(folder, `nodeboot-${manifest.version}.tgz`),
    '--strip-components=1',
    '-C',
    installed,
  ]);
  for (const name of Object.keys(manifest.dependencies)) {
    const link = join(app, 'node_modules', name);
    await mkdir(dirname(link), { recursive: true });
    await symlink(join(project, 'node_modules', name), link);
  }
});

test.after.always((t) => rm(t.context.folder, { recursive: true, force: true }));

async function runModule({ app }, name, text) {
  await writeFile(join(app, name), text);
  return execa(process.execPath, [name], { cwd: app });
}

test("the manual's example runs from the packed package", async (t) => {
  const { text } = codeInPages().find((code) => code.lang === 'js' && code.text.includes("from 'nodeboot'"));
  const root = join(t.context.folder, 'preview');
  t.true(text.includes("root: '/tmp/preview'"));
  const { stdout } = await runModule(t.context, 'example.mjs', text.replace('/tmp/preview', root));
  t.regex(stdout, /container-runtime-endpoint|pod-infra-container-image|kubeconfig/);
  t.true((await readdir(join(root, 'var/lib/kubelet'))).includes('config.yaml'));
});

test('every module of the packed library loads, also those that a command loads late', async (t) => {
  const lib = join(t.context.installed, 'dist/lib');
  const modules = (await readdir(lib, { recursive: true })).filter((name) => name.endsWith('.js'));
  const imports = modules.map((name) => `await import(${JSON.stringify(join(lib, name))});`);
  t.true(modules.includes('join/join.js'));
  t.like(await runModule(t.context, 'all.mjs', imports.join('\n')), { stderr: '' });
});

test('the packed command runs', async (t) => {
  const { stdout } = await execa(process.execPath, [join(t.context.installed, manifest.bin.nodeboot), '--version']);
  t.is(stdout, manifest.version);
});
