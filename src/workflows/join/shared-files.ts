import { downloadCerts } from '../../cluster/uploaded-certs.ts';
import type { Cluster } from '../../control-plane/cluster.ts';
import { sharedPaths } from '../../control-plane/shared-files.ts';
import { type PkiFile, type ReadFile, unusable } from '../../pki/cluster-pki.ts';
import { pinsOf } from '../../pki/inspect.ts';
import { NodebootError } from '../../support/errors.ts';
import type { Run } from '../run.ts';
import type { Contact } from './contact.ts';
import { otherCluster } from './trust.ts';

/** The uploaded files that this host lacks. One that it has must be the cluster's, since a key is never replaced. */
export async function fetchSharedFiles(run: Run, contact: Contact, cluster: Cluster, key: string): Promise<PkiFile[]> {
  run.reporter.step("Downloading the cluster's certificates");
  const uploaded = await downloadCerts(contact.api, key, run);
  const files: PkiFile[] = [];
  for (const [owner, path] of Object.entries(sharedPaths(cluster))) {
    const content = uploaded[owner];
    if (!path || !content) continue;
    const present = await run.host.target.read(path);
    if (present === undefined) files.push({ owner, path, content, mode: owner.endsWith('.crt') ? 0o644 : 0o600 });
    else if (present.trim() !== content.trim())
      throw otherCluster(`${path} differs from the one that the cluster uploaded`);
  }
  return files;
}

/** Only a CA's key may be missing, for an external CA. A new service-account key would spoil every pod's token. */
export async function requireSharedFiles(contact: Contact, cluster: Cluster, read: ReadFile): Promise<void> {
  const needed = Object.entries(sharedPaths(cluster)).flatMap(([name, path]) =>
    path && !name.endsWith('ca.key') ? [path] : [],
  );
  const found = await Promise.all(needed.map(read));
  const missing = needed.filter((_, index) => found[index] === undefined);
  if (missing.length > 0) {
    throw new NodebootError(
      'USAGE',
      `A control plane needs these files of the cluster: ${missing.join(', ')}`,
      contact.isNew
        ? "Add the --certificate-key that 'nodeboot init phase upload-certs --upload-certs' prints on a control plane, or copy them from one."
        : "Copy them from a control plane, or run 'nodeboot reset' and join with --certificate-key.",
    );
  }
  const path = `${cluster.certificatesDir}/ca.crt`;
  const own = pinsOf((await read(path)) ?? '');
  if (!pinsOf(contact.cluster.ca).some((pin) => own.includes(pin)))
    throw unusable(`${path} is not the CA of ${contact.cluster.server}`);
}
