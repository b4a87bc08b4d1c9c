import { dirname } from 'node:path';
import type { Config } from '../config/config.ts';
import { configuredCluster, configuredControlPlane } from '../control-plane/configured.observe.ts';
import { type Action, perform } from '../engine/actions.ts';
import type { DryRunOption } from '../engine/mode.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import { checkControlPlane } from '../manifests/check.ts';
import { DEFAULT_ALGORITHM } from '../manifests/cluster.ts';
import { CREDENTIAL_NAMES, OWN_CLIENT, credentialEntry, credentialPath, identitiesOf } from '../manifests/pki-plan.ts';
import { publicKeyOf, readKubeconfig, unusable } from '../pki/cluster-pki.ts';
import { generateKey } from '../pki/keys.ts';
import { entryNames, renderKubeconfig } from '../pki/kubeconfig.ts';
import { createCsr, isSameRequest } from '../pki/x509.ts';
import { toBase64 } from '../support/data.ts';

export interface CsrOptions extends DryRunOption {
  kubeconfigDir?: string;
}

/**
 * Makes the keys of a control plane, and the requests that an external CA signs. A key that exists is used and never
 * replaced. It has no journal, so that it needs no root: each file is whole, and a second run makes the rest.
 */
export function generateCsrs(config: Config, context: Context, options: CsrOptions): Promise<Result> {
  return runCommand(context, Infinity, async (run) => {
    const { files } = run.host;
    const node = await configuredControlPlane(run, config, await configuredCluster(config, run, true));
    checkControlPlane(node);
    const { certificatesDir, clusterName, encryptionAlgorithm = DEFAULT_ALGORITHM, etcd } = node.cluster;
    const names = CREDENTIAL_NAMES.filter(
      (name) => name !== OWN_CLIENT && (etcd.local ?? credentialEntry(name).authority !== 'etcd-ca'),
    );

    const identities = identitiesOf(node);
    const planning = names.map(async (name): Promise<Action[]> => {
      const { subject, server } = identities[name];
      const stem = credentialPath(name, certificatesDir, options.kubeconfigDir);
      const keyPath = server ? stem : `${stem}.key`;
      const present = server ? await readEmbeddedKey(run, keyPath) : await files.read(keyPath);
      if (present !== undefined) publicKeyOf(present, keyPath);
      const key = present ?? (await generateKey(encryptionAlgorithm));

      const entries = entryNames(clusterName, subject.commonName);
      const holder = server ? renderKubeconfig({ server }, entries, { 'client-key-data': toBase64(key) }) : key;
      const csr = await createCsr(subject, key);
      const isCurrent = isSameRequest((await files.read(`${stem}.csr`)) ?? '', csr);
      return [
        ...(present ? [] : [writing(run, keyPath, holder)]),
        ...(isCurrent ? [] : [writing(run, `${stem}.csr`, csr)]),
      ];
    });
    await perform(run, options, (await Promise.all(planning)).flat());
  });
}

async function readEmbeddedKey({ host }: Run, path: string): Promise<string | undefined> {
  const access = await readKubeconfig(path, host.files);
  if (access && !access.key) throw unusable(`${path} exists, and has no key`, 'Name another --kubeconfig-dir.');
  return access?.key;
}

const writing = ({ host: { files } }: Run, path: string, content: string): Action => ({
  action: 'write',
  target: path,
  async perform() {
    await files.makeFolder(dirname(path), 0o755);
    await files.write(path, content, 0o600);
  },
});
