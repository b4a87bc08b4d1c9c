import type { BareSnapshot } from '../../backup/snapshot.ts';
import type { Run } from '../../run/run.ts';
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
