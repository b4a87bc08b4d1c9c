import type { Kind, View } from '../engine/resource.ts';
import type { Api } from '../kube/api.ts';
import type { Cluster } from '../manifests/cluster.ts';
import { adminClient } from '../state/admin.ts';
import { checksumOfKey, readRetired } from '../state/retired.ts';
import { type AdminResource, askCluster } from './admin-api.ts';
import {
  type Upload,
  downloadCerts,
  generateCertificateKey,
  readKeptKey,
  readShared,
  readUpload,
  uploadCerts,
} from './uploaded-certs.ts';

/** The files that control planes share, encrypted in the cluster. Its output is the key, if that opens them. */
export interface UploadedCerts extends AdminResource {
  cluster: Cluster;
  /** Unless it is given, the one that this control plane keeps, or else a random one. */
  key: string | undefined;
}

export const kind: Kind<UploadedCerts> = {
  scope: 'cluster',
  async compare(resource, view) {
    const { id, isDone, kubeconfig, cluster } = resource;
    if (isDone) return [];
    const key = await chooseKey(resource, view);
    const read = async (api: Api, signal: AbortSignal): Promise<Upload> =>
      readUpload(api, await readShared(view, cluster), key!, signal);
    const upload = key ? (await askCluster(view, adminClient(view, kubeconfig), read))?.answer : undefined;
    if (!upload?.isSame || upload.isEnding) return [{ action: upload?.timer ? 'update' : 'create', target: id }];
    view.outputs.set(id, key);
    return [];
  },
  async apply(resource, _, step) {
    const { id, kubeconfig, cluster } = resource;
    const key = (await chooseKey(resource, step)) ?? generateCertificateKey();
    const changes = await uploadCerts(await adminClient(step, kubeconfig), await readShared(step, cluster), key, step);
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

async function chooseKey({ key, cluster }: UploadedCerts, view: View): Promise<string | undefined> {
  const isRetired = key && (await readRetired(view)).certificateKeys.includes(checksumOfKey(key));
  if (isRetired)
    view.reporter.warn(
      'The given certificate key is not used: a rotation has replaced it, and earlier backups hold it.',
      'INPUT_UNUSED',
    );
  return (!isRetired && key) || readKeptKey(view, cluster);
}
