// Whether the API server of a control plane that joins will share the cluster's Secrets with the others.
import { posix } from 'node:path';
import { askCluster } from '../cluster/admin-api.ts';
import type { ControlPlaneSpec } from '../control-plane/inputs.ts';
import { renderPods } from '../control-plane/manifests.render.ts';
import type { Run } from '../engine/run.ts';
import { etcdClients, externalEtcd } from '../etcd/client.ts';
import { apiToJoin, etcdCredentialToJoin, etcdToJoin } from '../etcd/members.observe.ts';
import { listAgreedMembers } from '../etcd/members.ts';
import { sampleValues } from '../etcd/sample.observe.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import type { Api } from '../kube/api.ts';
import type { ControlPlane } from '../manifests/cluster.ts';
import { ENCRYPTION_FLAG, type Encryption, keysForSecrets, readEncryption } from '../manifests/encryption.ts';
import { encryptionPath } from '../manifests/hardening.ts';
import { etcdPrefixOfPod } from '../manifests/read-pod.ts';
import { keyNameOfValue, opens } from '../manifests/stored-value.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import { checksumOf } from '../support/checksum.ts';
import { type Finding, dataAtRisk, unknown } from '../support/findings.ts';
import { excerpt } from '../support/text.ts';

const CHECK = 'EncryptionKeys';
const SAMPLE_WITHIN_MS = 30_000;

/** The evidence is what etcd holds, so it needs nothing from the other control planes, and no key leaves this host. */
export async function requireClusterKeys(run: Run, spec: ControlPlaneSpec, files: Reader): Promise<void> {
  const finding = await run.timed('encryption', () => checkKeys(run, spec, files));
  if (finding) enforce(ignoreFailures([finding], spec.host.spec.ignoredChecks), run.reporter);
}

async function checkKeys(run: Run, spec: ControlPlaneSpec, files: Reader): Promise<Finding | undefined> {
  const pod = renderPods(spec, spec.host.patches)['kube-apiserver'];
  const encryption = await readEncryption(pod, files);
  // The file may be part of the image. Another check tells of that.
  if (encryption && !encryption.hostPath) return undefined;
  const config = encryption?.hostPath ?? `An API server without --${ENCRYPTION_FLAG}`;
  const copy = encryption
    ? `Copy ${config} from a control plane${config === encryptionPath(spec.node.cluster) ? ", or join with the --certificate-key of 'nodeboot init phase upload-certs --upload-certs'" : ''}.`
    : `Put --${ENCRYPTION_FLAG} and its volume into the cluster's ClusterConfiguration, and copy that file from a control plane.`;
  const keys = keysForSecrets(encryption);
  if (!keys) return dataAtRisk(CHECK, `${config} is missing, or is no EncryptionConfiguration`, copy);

  // Without a config, any encrypted Secret is proof enough, and the newest is this join's token.
  const folder = posix.join(etcdPrefixOfPod(pod), 'secrets', encryption ? '' : 'kube-system');
  const clients = await etcdOf(run, files, spec.node);
  const asked = await askCluster(
    run,
    Promise.resolve(clients),
    (all, signal) => sampleAny(all, folder, signal),
    SAMPLE_WITHIN_MS,
  );
  if (!asked?.answer) return encryption && unknown(CHECK, `etcd was not read, so ${config} is not checked`);

  const unread = asked.answer.find(({ value }) => !keys.some((key) => opens(key, value)));
  if (unread) {
    const needed = keyNameOfValue(unread.value);
    const why = keys.some(({ name }) => name === needed) ? `has another secret for ${needed}` : `lacks ${needed}`;
    const name = unread.key.split('/').slice(-2).join('/');
    return dataAtRisk(CHECK, excerpt(`${config} ${why}, and could not read the cluster's Secret ${name}`, 700), copy);
  }
  const [writer] = keys;
  const isCarried = [...spec.carried, ...spec.shared].some(({ path }) => path === encryption?.hostPath);
  const isKnown = isCarried || asked.answer.length === 0 || asked.answer.some(({ value }) => opens(writer!, value));
  if (isKnown || !encryption || (await isServedAlready(run, files, spec.node, encryption))) return undefined;
  return dataAtRisk(
    CHECK,
    `${config} would write Secrets with ${writer!.name}, which the cluster's newest do not use, so the other control planes may not read them`,
    `${copy} If they do write with that, show it with one new Secret, as from 'nodeboot token create', and join again.`,
  );
}

async function etcdOf(run: Run, files: Reader, node: ControlPlane): Promise<Api[]> {
  const { external } = node.cluster.etcd;
  if (external) return externalEtcd(run, files, external);
  const [{ urls }, credential] = await Promise.all([
    etcdToJoin(run, files, node),
    etcdCredentialToJoin(run, files, node),
  ]);
  return etcdClients({ ...run, read: (path) => files.read(path) }, urls, node.cluster.certificatesDir, credential);
}

/** From the first member that answers. Undefined if none does. */
async function sampleAny(
  members: Api[],
  folder: string,
  signal: AbortSignal,
): Promise<Awaited<ReturnType<typeof sampleValues>> | undefined> {
  const first = await Promise.any(members.map((member) => listAgreedMembers(member, signal).then(() => member))).catch(
    () => undefined,
  );
  return first && sampleValues(first, folder, signal);
}

/** From 1.34, an API server tells an administrator the checksum of the config that it has loaded. */
async function isServedAlready(
  run: Run,
  files: Reader,
  node: ControlPlane,
  { text = '' }: Encryption,
): Promise<boolean> {
  const read = (api: Api, signal: AbortSignal): Promise<string> =>
    api.call('GET', '/metrics', { signal, isText: true, isList: true });
  const metrics = await askCluster(run, apiToJoin(run, files, node), read, SAMPLE_WITHIN_MS);
  return !!metrics?.answer.includes(`,hash="sha256:${checksumOf(text)}"`);
}
