// Configs with imports, and the driver that each line of containerd's releases takes from them.
// test/lab/surroundings.test.js holds the first two lines to real programs; the third follows the source of 2.3.0.
const [V1, V2, V3] = ['cri', 'io.containerd.grpc.v1.cri', 'io.containerd.cri.v1.runtime'];

const table = (plugin, path, line) => `[plugins."${plugin}".${path}]\n${line}\n`;
const systemd = (plugin, value = true) => table(plugin, 'containerd.runtimes.runc.options', `SystemdCgroup = ${value}`);
const main = (version, rest = '', pattern = 'conf.d/*.toml') =>
  `version = ${version}\nimports = ["${pattern}"]\n${rest}`;

/** `files` are in /etc/containerd. A release that refuses them has no driver here. */
export const CONTAINERD_CONFIGS = [
  {
    title: 'a version 2 import under version 3',
    files: { 'config.toml': main(3), 'conf.d/a.toml': `version = 2\n${systemd(V2)}` },
    drivers: { 2.1: 'systemd', 2.3: 'systemd' },
  },
  {
    title: 'a version 2 import that contradicts version 3',
    files: { 'config.toml': main(3, systemd(V3, false)), 'conf.d/a.toml': `version = 2\n${systemd(V2)}` },
    drivers: { 2.1: 'cgroupfs', 2.3: 'systemd' },
  },
  {
    title: 'a version 2 import, and then one of version 3',
    files: { 'config.toml': main(3), 'conf.d/a.toml': `version = 2\n${systemd(V2)}`, 'conf.d/b.toml': 'version = 3\n' },
    drivers: { 2.1: 'cgroupfs', 2.3: 'systemd' },
  },
  {
    title: 'an import with no version under version 3',
    files: { 'config.toml': main(3), 'conf.d/a.toml': systemd(V2) },
    drivers: { 2.1: 'cgroupfs', 2.3: 'systemd' },
  },
  {
    title: 'an import with no version under version 2',
    files: { 'config.toml': main(2), 'conf.d/a.toml': systemd(V2) },
    drivers: { 1.7: 'systemd', 2.1: 'systemd', 2.3: 'systemd' },
  },
  {
    title: 'an import that sets something else in the same plugin',
    files: {
      'config.toml': main(2, systemd(V2)),
      'conf.d/a.toml': `version = 2\n${table(V2, 'cni', 'max_conf_num = 2')}`,
    },
    drivers: { 1.7: 'cgroupfs', 2.1: 'systemd', 2.3: 'systemd' },
  },
  {
    title: "an import's own import, which comes after its siblings",
    files: {
      'config.toml': main(2),
      'conf.d/a.toml': main(2, '', 'more/c.toml'),
      'conf.d/b.toml': `version = 2\n${systemd(V2, false)}`,
      'conf.d/more/c.toml': main(2, systemd(V2), '../../config.toml'),
    },
    drivers: { 1.7: 'systemd', 2.1: 'systemd', 2.3: 'systemd' },
  },
  {
    title: 'a pattern with wildcards in several parts',
    files: {
      'config.toml': main(2, '', '*.d/[0-9]?-*.toml'),
      'conf.d/10-a.toml': `version = 2\n${systemd(V2)}`,
      'conf.d/x0-b.toml': `version = 2\n${systemd(V2, false)}`,
    },
    drivers: { 1.7: 'systemd', 2.1: 'systemd', 2.3: 'systemd' },
  },
  {
    title: 'version 1',
    files: { 'config.toml': systemd(V1) },
    drivers: { 1.7: 'systemd', 2.1: 'cgroupfs', 2.3: 'systemd' },
  },
];
