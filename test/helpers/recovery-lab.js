// The cluster of examples/high-availability, made as docs/high-availability.md says.
import { X509Certificate, randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { argsOf, startBalancer, succeed } from './control-plane-lab.js';
import { eventually, labHost, startHost } from './lab.js';

const CONFIG = readFileSync(new URL('../../examples/high-availability/cluster.yaml', import.meta.url), 'utf8');
const OCTETS = { cp1: 10, cp2: 11, cp3: 12, cp4: 13, w1: 20 };

const ENCRYPTION = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - secretbox: { keys: [{ name: first, secret: ${randomBytes(32).toString('base64')} }] }
`;

/** A fresh host that can resolve the others' names and the balancer's, and has the daemon's unit. */
export async function namedHost(name) {
  const host = await startHost(name, OCTETS[name]);
  const names = Object.entries(OCTETS).map(([other, octet]) => `10.77.0.${octet} ${other}\n`);
  await host.write('/etc/hosts', `127.0.0.1 localhost\n10.77.0.1 api.example.com\n${names.join('')}`);
  await writeDaemonUnit(host);
  return host;
}

export const writeDaemonUnit = (host) => host.sh('nodeboot daemon unit >/etc/systemd/system/nodeboot.service');

export const startDaemon = (host) => host.sh('systemctl daemon-reload && systemctl enable --now nodeboot');

async function controlPlaneHost(name, settings) {
  const host = await namedHost(name);
  await host.write('/etc/kubernetes/encryption/config.yaml', ENCRYPTION, 0o600);
  await host.write('/etc/nodeboot/config.yaml', CONFIG.replace('networking:', `${settings}\nnetworking:`));
  return host;
}

/** `settings` are more lines for the ClusterConfiguration. */
export async function startFirst(args = '', settings = '') {
  const cp1 = await controlPlaneHost('cp1', settings);
  await startBalancer(...['cp1', 'cp2', 'cp3', 'cp4'].map((name) => labHost(name, OCTETS[name])));
  await succeed(cp1, 'check --control-plane');
  const made = await succeed(cp1, `init --upload-certs ${args}`);
  await startDaemon(cp1);
  async function addControlPlane(name) {
    const host = await controlPlaneHost(name, settings);
    await succeed(host, `join ${argsOf(made.controlPlaneJoinCommand)}`);
    await startDaemon(host);
    return host;
  }
  async function addWorker() {
    const host = await namedHost('w1');
    await succeed(host, `join ${argsOf(made.joinCommand)} --wait ready`);
    return host;
  }
  return { cp1, addControlPlane, addWorker };
}

export const untilWritten = (host, name) =>
  eventually('a write', () => host.kubectl(`--request-timeout 5s create configmap ${name} -o name`));

const servingOf = async (host) => new X509Certificate(await host.read('/etc/kubernetes/pki/apiserver.crt'));

/** Waits until the API server's certificate has a successor, which must come before it has expired. */
export async function untilRenewed(host) {
  const { serialNumber, validTo } = await servingOf(host);
  const isRenewed = async () => (await servingOf(host)).serialNumber !== serialNumber;
  await eventually(`${host.name} to renew`, isRenewed, Date.parse(validTo) - Date.now()).catch(async ({ message }) => {
    throw new Error(`${message}\n${await host.sh('journalctl -u nodeboot -n 40')}`);
  });
}

/** With the sysctls that a real host sets as it boots, and a lab host does not. */
export async function reboot(host) {
  await host.reboot();
  await host.sh('sysctl -qe -p /etc/sysctl.d/90-nodeboot.conf');
}
