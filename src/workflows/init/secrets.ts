import type { Api } from '../../cluster/api.ts';
import { applyObject } from '../../cluster/apply.ts';
import {
  type BootstrapToken,
  type TokenRequest,
  isLive,
  listTokens,
  newToken,
  tokenSecret,
} from '../../cluster/tokens.ts';
import { CERTS_SECRET, downloadCerts, generateCertificateKey, uploadCerts } from '../../cluster/uploaded-certs.ts';
import type { Cluster } from '../../control-plane/cluster.ts';
import { BOOTSTRAPPERS, readAccess } from '../../control-plane/rbac.ts';
import { sharedPaths } from '../../control-plane/shared-files.ts';
import type { ReadFile } from '../../pki/cluster-pki.ts';
import { objectName } from '../../support/object.ts';
import { retry } from '../../support/waiting.ts';
import { type Run, recordChanges } from '../run.ts';
import { digestOf, publishObjects } from './objects.ts';

const DESCRIPTION = "Made by 'nodeboot init'";

export const tokenDigests = (requests: TokenRequest[]): Record<string, string> =>
  Object.fromEntries(requests.map(({ token = '' }, index) => [`token/${index}`, digestOf(token)]));

/** Creates each token once: one that has since expired or been deleted stays so. Gives those that are live. */
export async function ensureTokens(
  run: Run,
  api: Api,
  requests: TokenRequest[],
  applied: Record<string, string>,
  reuse: boolean,
): Promise<BootstrapToken[]> {
  const unclaimed = (await retry(run, () => listTokens(api, run.signal))).filter(isLive);
  const digests = tokenDigests(requests);
  const tokens: BootstrapToken[] = [];
  for (const [index, { description = DESCRIPTION, ...request }] of requests.entries()) {
    const at = unclaimed.findIndex((live) =>
      request.token ? live.token === request.token : reuse && live.description === description,
    );
    if (at >= 0) {
      tokens.push(...unclaimed.splice(at, 1));
    } else if (applied[`token/${index}`] !== digests[`token/${index}`]) {
      const token = newToken({ ...request, description });
      const { action = 'update', object } = await applyObject(api, tokenSecret(token), run);
      recordChanges(run, [{ action, target: objectName(object) }]);
      tokens.push(token);
    }
  }
  return tokens;
}

export const UPLOAD_NAME = objectName(CERTS_SECRET);

/** Uploads the shared files unless an earlier run did, and gives the key if it opens what the cluster has. */
export async function ensureUpload(
  run: Run,
  api: Api,
  cluster: Cluster,
  read: ReadFile,
  { givenKey, isDone }: { givenKey: string | undefined; isDone: boolean },
): Promise<string | undefined> {
  if (isDone) {
    const opens = givenKey && (await downloadCerts(api, givenKey, run).catch(() => undefined));
    if (!opens)
      run.reporter.step(
        "The certificates were uploaded before. For a new key: 'nodeboot init phase upload-certs --upload-certs'",
      );
    return opens ? givenKey : undefined;
  }
  const key = givenKey ?? generateCertificateKey();
  const files = await Promise.all(
    Object.entries(sharedPaths(cluster)).map(
      async ([name, path]) => [name, (path && (await read(path))) ?? ''] as const,
    ),
  );
  const [secrets] = await Promise.all([
    uploadCerts(api, Object.fromEntries(files), key, run),
    publishObjects(run, api, readAccess('kubeadm:kubeadm-certs', CERTS_SECRET, [BOOTSTRAPPERS]), {}),
  ]);
  recordChanges(
    run,
    secrets.map((secret) => ({ action: 'create', target: objectName(secret) })),
  );
  return key;
}
