import type { BareSnapshot } from '../snapshot.ts';
import { keyName, keyNamesOf, readEncryption } from '../../manifests/encryption.ts';
import type { Run } from '../../engine/run.ts';
import type { Pods } from '../../state/pods.observe.ts';
import { toBase64 } from '../../support/data.ts';
import { type Finding, dataAtRisk, pass } from '../../support/findings.ts';

/** A cluster stores its CA: as text in each namespace's kube-root-ca.crt, and in base64 in cluster-info. */
export async function checkSnapshot({ host }: Run, { path }: BareSnapshot, certificatesDir: string): Promise<Finding> {
  const check = 'SameCluster';
  const ca = (await host.target.read(`${certificatesDir}/ca.crt`)) ?? '';
  // The end of a certificate is its signature, which no other certificate has.
  const line = ca.match(/^[\w+/=]{64}$/gm)?.at(-1);
  const texts = line ? [line, toBase64(ca).slice(-124, -44)] : [];
  const args = ['-aqF', ...texts.flatMap((text) => ['-e', text]), path];
  const found = line && (await host.exec.run('grep', args, { timeoutMs: 120_000 })).exitCode === 0;
  if (found) return pass(check, `${path} holds this host's CA`);
  return dataAtRisk(
    check,
    `${path} does not hold the CA in ${certificatesDir}/ca.crt, so it seems to be of another cluster`,
    'Name a snapshot of this cluster. One whose ConfigMaps are encrypted cannot be recognised.',
  );
}

/** An encrypted value begins with the provider and the name of its key, which this host's config must still have. */
export async function checkSnapshotKeys({ host }: Run, { path }: BareSnapshot, pods: Pods): Promise<Finding> {
  const check = 'StoredData';
  const known = keyNamesOf(await readEncryption(pods['kube-apiserver'], (file) => host.target.read(file)));
  const prefix = 'k8s:enc:(aescbc|aesgcm|secretbox|kms):v[12]:[[:alnum:]_.-]+:';
  const { stdout } = await host.exec.run('grep', ['-aoE', prefix, path], { timeoutMs: 120_000 });
  const used = [...new Set(stdout.split('\n'))].flatMap((line) => {
    const [, provider, name] = /^k8s:enc:(\w+):v\d:(.+):$/.exec(line) ?? [];
    return provider ? keyName(provider, name) : [];
  });
  const lacking = used.filter((name) => !known?.includes(name));
  if (lacking.length === 0) return pass(check, `This host has the keys that ${path} names`);
  return dataAtRisk(
    check,
    `${path} holds values that are encrypted with ${lacking.join(' and ')}, which this host's API server lacks`,
    "Add that to the API server's encryption config first, or restore a backup, which brings its own config.",
  );
}
