import { downloadCerts } from '../cluster/uploaded-certs.ts';
import type { Cluster } from '../manifests/cluster.ts';
import type { DesiredFile } from '../engine/files.ts';
import { unusable } from '../pki/cluster-pki.ts';
import { pinsOf } from '../pki/inspect.ts';
import type { Access, Reader } from '../pki/kubeconfig.ts';
import type { ClusterConnection } from '../node/inputs.ts';
import { type Run, clientOf } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import { otherCluster } from '../node/trust.observe.ts';
import { sharedPaths } from '../manifests/pki-plan.ts';

/** The uploaded files that this host lacks. A file that it has must match the upload, since a key is never replaced. */
export async function fetchSharedFiles(run: Run, via: Access, cluster: Cluster, key: string): Promise<DesiredFile[]> {
  run.reporter.step("Downloading the cluster's certificates");
  const uploaded = await downloadCerts(clientOf(run, via), key, run);
  const files: DesiredFile[] = [];
  for (const [name, path] of Object.entries(sharedPaths(cluster))) {
    const content = uploaded[name];
    if (!path || !content) continue;
    const present = await run.host.target.read(path);
    if (present === undefined) files.push({ path, content, secret: !name.endsWith('.crt') });
    else if (present.trim() !== content.trim())
      throw otherCluster(`${path} differs from the one that the cluster uploaded`);
  }
  return files;
}

/** Only a CA's key may be missing, for an external CA. A new service-account key would spoil every pod's token. */
export async function requireSharedFiles(joined: ClusterConnection, cluster: Cluster, files: Reader): Promise<void> {
  const needed = Object.entries(sharedPaths(cluster)).flatMap(
    ([name, path]) => (!name.endsWith('ca.key') && path) || [],
  );
  const found = await Promise.all(needed.map((path) => files.read(path)));
  const missing = needed.filter((_, index) => found[index] === undefined);
  if (missing.length > 0) {
    const hint = joined.bootstrap
      ? "Add the --certificate-key that 'nodeboot init phase upload-certs --upload-certs' prints on a control plane, or copy them from one."
      : "Copy them from a control plane, or run 'nodeboot reset' and join with --certificate-key.";
    throw new NodebootError('USAGE', `A control plane needs these files of the cluster: ${missing.join(', ')}`, hint);
  }
  const path = `${cluster.certificatesDir}/ca.crt`;
  const own = pinsOf((await files.read(path)) ?? '');
  const { ca, server } = joined.cluster;
  if (!pinsOf(ca).some((pin) => own.includes(pin))) throw unusable(`${path} is not the CA of ${server}`);
}
