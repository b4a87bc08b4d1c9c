// Has each tool render a config on a lab host. An outcome is `{ refusal }`, or `{ rendered }` by name of file or object.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { SHARED_KEYS } from '../../test/helpers/control-plane.js';
import { removeHosts, startHost, startKubeadmControlPlane } from '../../test/helpers/lab.js';
import { createdByKubeadm, filesBelow, shownInFull } from './rendered.js';

const CONFIGS = '/srv/configs';
const PKI = '/etc/kubernetes/pki';
const CERTIFICATE_KEY = '5a'.repeat(32);
// kubeadm's look-up of a version label then fails at once, and it takes its own version.
const ENV = 'https_proxy=http://127.0.0.1:1 no_proxy=10.77.0.0/24 KUBEADM_INIT_DRYRUN_DIR=/tmp/out';

/** The host is `cp` at 10.77.0.10, and has the folder as its working directory, so a config may name `patches/a`. */
export async function startTools(folder) {
  await removeHosts();
  const host = await startHost('cp', 10, { images: ['pause'] });
  cpSync(folder, await host.path(CONFIGS), { recursive: true, dereference: true });
  let seed;
  return {
    async *run(name) {
      const bytes = readFileSync(join(folder, name));
      const documents = parseAllDocuments(String(bytes), { uniqueKeys: false }).map((document) => document.toJS());
      const [init, joining, cluster] = ['Init', 'Join', 'Cluster'].map((kind) =>
        documents.find((document) => document?.kind === `${kind}Configuration`),
      );
      if (init || !joining) {
        await host.write('/srv/config.yaml', bytes);
        const skips = ['preflight', ...(init?.skipPhases ?? [])];
        yield { command: 'init', kubeadm: await kubeadmInit(host, skips), nodeboot: await nodebootInit(host) };
      }
      if (joining) {
        seed ??= await startSeed();
        const text = aimedAt(seed, String(bytes));
        await Promise.all([seed.store(cluster && text), host.write('/srv/config.yaml', text)]);
        const node = { host, seed, pki: cluster?.certificatesDir || PKI, controlPlane: joining.controlPlane };
        yield { command: 'join', kubeadm: await kubeadmJoin(node), nodeboot: await nodebootJoin(node) };
      }
    },
  };
}

const run = (host, command) => host.attempt(`cd ${CONFIGS} && ${ENV} ${command} --config /srv/config.yaml`);
const wipe = (host) => host.sh('rm -rf /tmp/out /etc/kubernetes /var/lib/kubelet/* /var/lib/nodeboot; mkdir /tmp/out');
const refusalOf = ({ stderr }) => ({ refusal: /^error\b.*(\n {2,}.*)?/m.exec(stderr)?.[0] ?? stderr });

async function kubeadmInit(host, skips) {
  await wipe(host);
  const result = await run(host, `kubeadm init --dry-run --skip-phases ${skips.join(',')}`);
  if (result.failed) return refusalOf(result);
  return { rendered: { ...(await filesBelow(host, ['/tmp/out'])), ...createdByKubeadm(result.stdout) } };
}

async function nodebootInit(host) {
  await wipe(host);
  const [validation, preview, writing] = await Promise.all(
    ['config validate', 'init --dry-run --diff --ignore-preflight-errors all', 'init --root /tmp/out'].map((args) =>
      run(host, `nodeboot ${args}`),
    ),
  );
  const isValid = !validation.failed;
  if (preview.failed || writing.failed) return { isValid, ...refusalOf(preview.failed ? preview : writing) };
  // A dry run shows no keys, and only it sees this host's folders of trusted certificates.
  const { files, objects } = shownInFull(preview.stdout);
  return { isValid, rendered: { ...(await filesBelow(host, ['/tmp/out'])), ...files, ...objects } };
}

/** A cluster of kubeadm's for the joins. */
async function startSeed() {
  const initArgs = `--control-plane-endpoint 10.77.0.2:6443 --upload-certs --certificate-key ${CERTIFICATE_KEY}`;
  const host = await startKubeadmControlPlane('seed', 2, { initArgs });
  const [, endpoint, token, pin] = /(\S+) --token (\S+) \S+ (\S+)/.exec(host.joinArgs);
  const own = await host.kubectl('get -n kube-system cm kubeadm-config -o jsonpath={.data.ClusterConfiguration}');
  /** A file that also describes its cluster joins one with those settings. Bad ones are for init to refuse. */
  async function store(config) {
    await host.write('/srv/config.yaml', config ?? own);
    await host.attempt(`${ENV} kubeadm init phase upload-config all --config /srv/config.yaml`);
  }
  return { host, endpoint, token, pin, store };
}

/** The config with this cluster's address and secrets in place of its own. One that is malformed stays so. */
const aimedAt = ({ endpoint, token, pin }, text) =>
  text
    .replaceAll(/((?:apiServer|controlPlane)Endpoint"?: *["']?)[\w.:[\]-]+/g, `$1${endpoint}`)
    .replaceAll(/\b[a-z\d]{6}\.[a-z\d]{16}\b/g, token)
    .replaceAll(/sha256:[\da-f]{64}\b/g, pin)
    .replaceAll(/(certificateKey"?: *["']?)[\da-f]{64}\b/g, `$1${CERTIFICATE_KEY}`);

/** Without a certificate key, it is for the installer to bring a control plane the cluster's keys. */
async function prepare({ host, seed, pki, controlPlane }) {
  await wipe(host);
  const left = Object.keys(await filesBelow(host, [pki])).map((name) => `${pki}/${name}`);
  await host.sh('xargs -0 rm -f', { input: left.join('\0') });
  if (!controlPlane || controlPlane.certificateKey) return;
  for (const name of SHARED_KEYS) await host.write(`${pki}/${name}`, await seed.host.read(`${PKI}/${name}`), 0o600);
}

const joinedFiles = ({ host, pki }) => filesBelow(host, ['/etc/kubernetes', '/var/lib/kubelet', pki]);

// The host has no kubelet service, so kubeadm writes its files and starts nothing.
async function kubeadmJoin(node) {
  await prepare(node);
  for (const phase of [...(node.controlPlane ? ['control-plane-prepare all'] : []), 'kubelet-start']) {
    const result = await run(node.host, `kubeadm join phase ${phase}`);
    if (result.failed) return refusalOf(result);
  }
  return { rendered: await joinedFiles(node) };
}

async function nodebootJoin(node) {
  await prepare(node);
  const preview = await run(node.host, 'nodeboot join --dry-run --ignore-preflight-errors all --timeout 20s');
  if (preview.failed) return refusalOf(preview);
  const phase =
    node.controlPlane && (await run(node.host, 'nodeboot join phase control-plane-prepare all --timeout 20s'));
  if (phase?.failed) return refusalOf(phase);
  // kubeadm writes etcd's manifest only once it has added the member.
  const { files } = shownInFull(preview.stdout);
  delete files['etcd.yaml'];
  return { rendered: { ...files, ...(await joinedFiles(node)) } };
}
