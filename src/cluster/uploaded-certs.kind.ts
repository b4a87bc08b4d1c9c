import type { Kind } from '../engine/resource.ts';
import { adminClient } from '../state/admin.ts';
import { objectName } from '../support/object.ts';
import type { AdminResource } from './admin-api.ts';
import { downloadCerts, generateCertificateKey, uploadCerts } from './uploaded-certs.ts';

/** The files that control planes share, encrypted in the cluster. Its output is the key, if that opens them. */
export interface UploadedCerts extends AdminResource {
  /** By their key in the Secret. */
  paths: Record<string, string | undefined>;
  /** A random one, unless it is given. */
  key: string | undefined;
}

export const kind: Kind<UploadedCerts> = {
  scope: 'cluster',
  compare: ({ id, isDone }) => Promise.resolve(isDone ? [] : [{ action: 'create', target: id }]),
  async apply({ id, kubeconfig, paths: shared, key = generateCertificateKey() }, _, step) {
    const files: Record<string, string> = {};
    for (const [name, path] of Object.entries(shared)) files[name] = (path && (await step.read(path))) ?? '';
    const secrets = await uploadCerts(await adminClient(step, kubeconfig), files, key, step);
    step.outputs.set(id, key);
    return secrets.map((secret) => ({ action: 'create', target: objectName(secret) }));
  },
  async verify({ id, kubeconfig, key, isDone }, step) {
    if (!isDone) return;
    const opens = key && (await downloadCerts(await adminClient(step, kubeconfig), key, step).catch(() => undefined));
    const command = 'nodeboot init phase upload-certs --upload-certs';
    if (opens) step.outputs.set(id, key);
    else step.reporter.step(`The certificates were uploaded before. For a new key: '${command}'`);
  },
};
