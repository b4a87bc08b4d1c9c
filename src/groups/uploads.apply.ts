import {
  certificateKeyPath,
  certsAccess,
  readKeptKey,
  readShared,
  readUpload,
  uploadCerts,
} from '../cluster/uploaded-certs.ts';
import type { Context, Run } from '../engine/run.ts';
import type { Api } from '../kube/api.ts';
import { applyObject } from '../kube/objects.apply.ts';
import type { Cluster } from '../manifests/cluster.ts';
import { findUnfinished } from '../rollout/rotation/host-record.ts';
import { readRotation } from '../rollout/rotation/record.ts';
import { sleep } from '../support/waiting.ts';

const LOOK_MS = 30_000;

/** Keeps kubeadm-certs in the cluster. It keeps its two hours, so it goes by itself once no control plane renews them. */
export async function keepUploaded(run: Run, api: Api, cluster: Cluster): Promise<never> {
  for (let mayBeRead = false; ; await sleep(LOOK_MS, run.signal)) {
    const key = await readKeptKey(run.host.target, cluster);
    // Until a rotation is over, this host's keys are those of one pass.
    if (!key || (await isRotating(run, api))) continue;
    for (const object of mayBeRead ? [] : certsAccess()) await applyObject(api, object, run);
    mayBeRead = true;
    const files = await readShared(run.host.target, cluster);
    // An upload under another key is left to its owner until it ends, or two control planes would take turns.
    const { isForeign, isEnding } = await readUpload(api, files, key, run.signal);
    if (isForeign || !isEnding) continue;
    await uploadCerts(api, files, key, run);
    run.reporter.debug('The certificates stay uploaded for another two hours');
  }
}

/** For a control plane whose daemon has been told to keep no key. */
export async function forgetKey({ host: { target } }: Context, cluster: Cluster): Promise<void> {
  if (await readKeptKey(target, cluster)) await target.remove(certificateKeyPath(cluster));
}

const isRotating = async ({ host, signal }: Run, api: Api): Promise<boolean> =>
  !!(await findUnfinished(host.target)) && !!(await readRotation(api, signal));
