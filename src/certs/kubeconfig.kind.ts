import { planWrite } from '../engine/files.ts';
import type { Kind, Resource } from '../engine/resource.ts';
import { embedded, readKubeconfig, unusable } from '../pki/cluster-pki.ts';
import { entryNames, renderKubeconfig, replaceServer } from '../pki/kubeconfig.ts';
import type { KeyPair } from '../pki/x509.ts';
import { dig, isFields } from '../support/data.ts';
import { parseYamlFields, toYaml } from '../support/yaml.ts';
import { type Credential, type CredentialChange, findOrder, issueOrder, newKey } from './credential.ts';

/** A kubeconfig with a client certificate. In one that exists, only the certificate and a moved server change. */
export interface Kubeconfig extends Resource, Credential {
  server: string;
  clusterName: string;
  /** The servers that `server` takes over from in this run. Any other that the file names is its owner's choice. */
  movedFrom?: string[];
}

export const kind: Kind<Kubeconfig, CredentialChange, string | undefined> = {
  scope: 'file',
  async compare(wanted, view) {
    const { id: path, server, movedFrom = [], renew } = wanted;
    const found = await readKubeconfig(path, view);
    const text = (await view.read(path)) ?? '';
    if (renew && !replaceEmbedded(text, found?.certificate ?? '', { certificate: '', key: '' })) {
      throw unusable(`${path} names its certificate's file, and does not embed it`, 'Renew the others by name.');
    }
    const hasOtherCredentials = found && !found.certificate && (found.token || found.plugin);
    const order = hasOtherCredentials ? undefined : await findOrder(wanted, found ?? {}, view);
    const hasMoved = found !== undefined && movedFrom.includes(found.server) && server !== found.server;
    if (!order && !hasMoved) return [];
    const diff = hasMoved ? { before: `server: ${found.server}\n`, after: `server: ${server}\n` } : undefined;
    return [{ ...(await planWrite(view.host.target, path, 0o600)), order, diff }];
  },
  prepare: async (wanted, [change], step) => change?.order && (change.order.key ?? newKey(wanted, step)),
  async apply(wanted, [change], step, key) {
    const { id: path, server, movedFrom = [], signer, clusterName, subject } = wanted;
    const found = await readKubeconfig(path, step);
    const moved = found && replaceServer((await step.read(path)) ?? '', movedFrom, server);
    if (!change?.order || !key) return step.write(change!, moved);

    const pair = await issueOrder(wanted, change.order, key, step);
    const names = entryNames(clusterName, subject.commonName);
    const ca = await step.read(`${signer}.crt`);
    const cluster = { server: found && !movedFrom.includes(found.server) ? found.server : server, ca };
    const kept = moved && found.certificate && replaceEmbedded(moved, found.certificate, pair);
    return step.write(change, kept || renderKubeconfig(cluster, names, embedded(pair)));
  },
};

/** A kubeconfig in which the user of `old` has new credentials and all else is as it was; undefined if none embeds it. */
function replaceEmbedded(text: string, old: string, pair: KeyPair): string | undefined {
  const config = parseYamlFields(text);
  const users: unknown[] = Array.isArray(config?.users) ? config.users : [];
  const user = users
    .map((entry) => dig(entry, 'user'))
    .filter(isFields)
    .find((fields) => Buffer.from(String(fields['client-certificate-data']), 'base64').toString() === old);
  if (!user) return undefined;
  delete user['client-key'];
  Object.assign(user, embedded(pair));
  return toYaml(config);
}
