// Secrets as a fake machine's API server stores them: under the first key of the encryption config that it started with.
import { toYaml } from '../../src/support/yaml.ts';
import { canRead, keysOfServer } from './fake-encryption.js';

const SECRETS = '/api/v1/namespaces/default/secrets';
const FOLDER = '/etc/kubernetes/encryption';
export const ENCRYPTION_FILE = `${FOLDER}/config.yaml`;

/** A ClusterConfiguration's `apiServer` that encrypts with `ENCRYPTION_FILE`. */
export const ENCRYPTING = {
  extraArgs: [{ name: 'encryption-provider-config', value: ENCRYPTION_FILE }],
  extraVolumes: [{ name: 'encryption', hostPath: FOLDER, mountPath: FOLDER, readOnly: true, pathType: 'Directory' }],
};

/** An EncryptionConfiguration that writes with the first of these keys, and also reads what is not encrypted. */
export function encryptionConfig(...names) {
  const keys = names.map((name) => ({ name, secret: btoa(name.padEnd(32, '.')) }));
  return toYaml({
    apiVersion: 'apiserver.config.k8s.io/v1',
    kind: 'EncryptionConfiguration',
    resources: [{ resources: ['secrets'], providers: [{ aescbc: { keys } }, { identity: {} }] }],
  });
}

/** Writes through this machine's API server. Gives whether that acknowledged the write. */
export async function writeSecret(machine, name) {
  const [[encryptedWith], api] = [await keysAt(machine), await machine.api()];
  return !!api?.put(`${SECRETS}/${name}`, {
    metadata: { name, namespace: 'default' },
    encryptedWith,
    writtenAt: Date.now(),
  });
}

/** The names of the Secrets that this machine's API server can read, or nothing while it is down. */
export async function readableSecrets(machine) {
  const [keys, api] = [await keysAt(machine), await machine.api()];
  return api?.list(SECRETS).flatMap((secret) => (canRead(keys, secret) ? [secret.metadata.name] : []));
}

/** The names of the keys that its API server has. */
export const keysOf = async (machine) => (await keysAt(machine)).map((key) => key?.name);

const keysAt = async ({ pods }) => (pods.running('kube-apiserver') ? keysOfServer(pods.running('kube-apiserver')) : []);
