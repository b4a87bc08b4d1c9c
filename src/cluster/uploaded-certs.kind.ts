import type { Kind, View } from '../engine/resource.ts';
import type { Api } from '../kube/api.ts';
import { adminClient } from '../state/admin.ts';
import { type AdminResource, askCluster } from './admin-api.ts';
import {
  type SharedFiles,
  type Upload,
  downloadCerts,
  generateCertificateKey,
  readUpload,
  uploadCerts,
} from './uploaded-certs.ts';

/** The files that control planes share, encrypted in the cluster. Its output is the key, if that opens them. */
export interface UploadedCerts extends AdminResource {
  /** By their key in the Secret. */
  paths: Record<string, string | undefined>;
  /** A random one, unless it is given. */
  key: string | undefined;
}

export const kind: Kind<UploadedCerts> = {
  scope: 'cluster',
  async compare({ id, isDone, kubeconfig, paths, key }, view) {
    if (isDone) return [];
    const read = async (api: Api, signal: AbortSignal): Promise<Upload> =>
      readUpload(api, await readShared(view, paths), key!, signal);
    const upload = key ? (await askCluster(view, adminClient(view, kubeconfig), read))?.answer : undefined;
    if (!upload?.isSame || upload.isEnding) return [{ action: upload?.timer ? 'update' : 'create', target: id }];
    view.outputs.set(id, key);
    return [];
  },
  async apply({ id, kubeconfig, paths, key = generateCertificateKey() }, _, step) {
    const changes = await uploadCerts(await adminClient(step, kubeconfig), await readShared(step, paths), key, step);
    step.outputs.set(id, key);
    return changes;
  },
  async verify({ id, kubeconfig, key, isDone }, step) {
    if (!isDone) return;
    const opens = key && (await downloadCerts(await adminClient(step, kubeconfig), key, step).catch(() => undefined));
    const command = 'nodeboot init phase upload-certs --upload-certs';
    if (opens) step.outputs.set(id, key);
    else step.reporter.step(`The certificates were uploaded before. For a new key: '${command}'`);
  },
};

async function readShared(view: View, paths: UploadedCerts['paths']): Promise<SharedFiles> {
  const files: SharedFiles = {};
  for (const [name, path] of Object.entries(paths)) files[name] = (path && (await view.read(path))) ?? '';
  return files;
}
