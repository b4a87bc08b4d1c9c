// Hosts as an earlier release left them. A fixture holds every file but the credentials, each under a line with its path
// and mode. What follows from the credentials stands there as {{NAME}}.
import { createHash } from 'node:crypto';
import { chmodSync, readFileSync } from 'node:fs';
import { clusterInfoObjects } from '../../src/manifests/config-maps.render.ts';
import { pinsOf } from '../../src/pki/inspect.ts';
import { pass } from './fake-clock.js';
import { ENDPOINT } from './fake-control-plane.js';

/** Whether a fixture holds this path. */
export const isInFixture = (path) =>
  /^\/(var\/lib\/(nodeboot|kubelet)|etc\/(kubernetes\/manifests|systemd|sysctl\.d|modules-load\.d))\//.test(path) &&
  !/\/(pki\/|cpu_manager_state)/.test(path);

export function placeholdersOf(machine) {
  const ca = machine.read('/etc/kubernetes/pki/ca.crt');
  const sorted = (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const clusterInfo = `${JSON.stringify(clusterInfoObjects(`https://${ENDPOINT}`, ca)[0], sorted, 2)}\n`;
  return {
    CA_PIN: pinsOf(ca)[0],
    CLUSTER_INFO_DIGEST: createHash('sha256').update(clusterInfo).digest('hex').slice(0, 32),
    CLIENT_PEM: machine.tree()['/var/lib/kubelet/pki/kubelet-client-current.pem'].replace('-> ', ''),
  };
}

/** Replaces all but the credentials of a node with a fixture's files, and lets it run on them. Gives those files. */
export async function loadFixture(machine, name) {
  const values = placeholdersOf(machine);
  const text = readFileSync(new URL(`../fixtures/${name}.txt`, import.meta.url), 'utf8');
  for (const path of Object.keys(machine.tree()).filter(isInFixture)) machine.remove(path);
  machine.remove('/var/lib/nodeboot');
  await machine.disk.makeFolder('/var/lib/nodeboot', 0o700);
  const files = {};
  for (const [, path, mode, content] of text.matchAll(/^==> (\S+) (\d+)\n([^]*?)\n<==$/gm)) {
    files[path] = content.replaceAll(/\{\{([A-Z_]+)\}\}/g, (_, key) => values[key]);
    machine.write({ [path]: files[path] });
    chmodSync(machine.root + path, mode);
  }
  await pass(1000);
  await (await machine.context().host.initSystem()).restart('kubelet');
  await pass(120_000);
  return files;
}
