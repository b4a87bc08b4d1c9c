import { symlinkSync, utimesSync } from 'node:fs';
import test from 'ava';
import { runCommand } from '../../../src/engine/run.ts';
import { observeConfigPath } from '../../../src/runtime/registries/config-path.observe.ts';
import { fakeMachine } from '../../helpers/fake-host.js';

const CONFIG = '/etc/containerd/config.toml';
const FOLDER = '/etc/containerd/certs.d';
const OLD = '[plugins."io.containerd.grpc.v1.cri".registry]';
const NEW = '[plugins."io.containerd.cri.v1.images".registry]';
const LINE = `config_path = "${FOLDER}" # Set by nodeboot for its field \`registries\`.`;
const TWO_FOLDERS = `version = 3\n${NEW}\n  config_path = '${FOLDER}:/etc/docker/certs.d'\n`;

/** `prepare` is given the machine and containerd's process. */
async function observe(t, version, text, { files, inUse = '', socket, prepare } = {}) {
  const machine = await fakeMachine(t, { files: { ...(text !== undefined && { [CONFIG]: text }), ...files } });
  const process = machine.startProcess('/usr/bin/containerd');
  machine.services.containerd = { active: true, pid: process.pid };
  machine.outputs.systemctl = 'KillMode=process\n';
  prepare?.(machine, process);
  const config = version.startsWith('1.') ? { registry: { configPath: inUse } } : {};
  const containerd = { socket: socket ?? 'unix:///var/run/containerd/containerd.sock', running: { version, config } };
  return runCommand(machine.context(), 60_000, (run) => observeConfigPath(run, containerd));
}

test('one line is changed or added, in the table that this version reads', async (t) => {
  const transfer = '[plugins."io.containerd.transfer.v1.local"]\nconfig_path = ""\n';
  const cases = [
    ['1.7.24', '# Mine\nversion = 2\n', `# Mine\nversion = 2\n\n${OLD}\n${LINE}\n`],
    ['1.7.24', undefined, `version = 2\n\n${OLD}\n${LINE}\n`],
    ['1.7.24', '#disabled_plugins = []\n', `#disabled_plugins = []\n\n[plugins."cri".registry]\n${LINE}\n`],
    ['2.1.4', '#disabled_plugins = []\n', `#disabled_plugins = []\n\n${NEW}\n${LINE}\n`],
    ['2.1.4', `version = 2\n  ${OLD} # Mine\n`, `version = 2\n  ${OLD} # Mine\n  ${LINE}\n`],
    [
      '1.7.24',
      `version = 2\n${transfer}${OLD}\n  config_path = ""\n${OLD.replace(']', '.mirrors]')}\n`,
      `version = 2\n${transfer}${OLD}\n  ${LINE}\n${OLD.replace(']', '.mirrors]')}\n`,
    ],
    ['2.2.0', TWO_FOLDERS, `version = 3\n${NEW}\n  ${LINE}\n`],
  ];
  for (const [version, text, content] of cases)
    t.like(await observe(t, version, text), { folder: FOLDER, resources: [{ content }, { kind: 'containerd' }] });
});

test('a config_path that works is used, wherever it is set', async (t) => {
  const own = `version = 3\n${NEW}\nconfig_path = "/srv/hosts/"\n`;
  const byFlag = (_, process) => process.args.push('--config', '/opt/c.toml');
  const cases = [
    ['/srv/hosts', '1.7.24', 'not TOML', { inUse: '/srv/hosts:/srv/more' }],
    ['/srv/hosts', '2.3.4', 'version = 3\nimports = ["conf.d/*"]', { files: { '/etc/containerd/conf.d/a': own } }],
    ['/srv/hosts', '2.1.4', 'version = 3', { files: { '/opt/c.toml': own }, prepare: byFlag }],
    [FOLDER, '2.0.7', TWO_FOLDERS],
  ];
  for (const [folder, ...given] of cases) {
    const found = await observe(t, ...given);
    t.deepEqual([found.folder, found.resources], [folder, []]);
  }
});

test('a change that may not be safe is left to the user, who is told the line', async (t) => {
  const plain = 'version = 2\n';
  const editedSince = ({ root }, process) => {
    process.startedAt -= 60_000;
    utimesSync(root + CONFIG, new Date(), new Date(process.startedAt + 30_000));
  };
  const linked = ({ root }) => symlinkSync('other.toml', root + CONFIG);
  const imported = { '/etc/containerd/a.toml': `${plain}[plugins."io.containerd.grpc.v1.cri"]\nsandbox_image = "p"` };
  const cases = [
    [/beside registry\.mirrors/, `${plain}${OLD}\nmirrors."docker.io".endpoint = ["https://m"]`],
    [/beside the tls/, `${plain}${OLD}\nconfigs.m.tls.ca_file = "/ca"`],
    [/inline table/, `${plain}[plugins."io.containerd.grpc.v1.cri"]\nregistry = {}`],
    [/an import/, `${plain}imports = ["a.toml"]`, { files: imported }],
    [/is a link/, undefined, { files: { '/etc/containerd/other.toml': plain }, prepare: linked }],
    [/has changed since containerd started/, plain, { prepare: editedSince }],
    [/ends all containers/, plain, { prepare: ({ outputs }) => (outputs.systemctl = 'KillMode=control-group') }],
    [/only systemd's/, plain, { prepare: ({ services }) => delete services.containerd }],
  ];
  for (const [message, ...given] of cases) {
    const { hint } = await t.throwsAsync(observe(t, '1.7.24', ...given), { code: 'REGISTRIES_BLOCKED', message });
    t.is(hint, `Set config_path = "${FOLDER}" under ${OLD}, then run 'systemctl restart containerd'.`);
  }
  const ofDocker = { files: { '/etc/docker/certs.d/a.example/ca.crt': '' } };
  await t.throwsAsync(observe(t, '2.2.0', TWO_FOLDERS, ofDocker), { message: /no longer read \/etc\/docker/ });
  await t.throwsAsync(observe(t, '2.1.4', plain, { socket: 'unix:///run/k3s/containerd.sock' }), {
    message: /is not the config of the containerd at/,
  });
});

test('a config_path that containerd has not read is restarted for only if nodeboot set it', async (t) => {
  await t.throwsAsync(observe(t, '1.7.24', `version = 2\n${OLD}\nconfig_path = "${FOLDER}"`), {
    message: /has not read/,
  });
  t.like(await observe(t, '1.7.24', `version = 2\n${OLD}\n${LINE}`), {
    resources: [{ kind: 'containerd', reason: 'it has not read its config_path' }],
  });
});
