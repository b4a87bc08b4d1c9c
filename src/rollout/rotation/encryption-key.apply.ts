// The key that Secrets are stored under.
import type { Run } from '../../engine/run.ts';
import { externalEtcd, ownEtcd } from '../../etcd/client.ts';
import { eraseOldValues, listLogFiles, logBytesOf } from '../../etcd/erase.apply.ts';
import { findValue } from '../../etcd/sample.observe.ts';
import type { Subject } from '../../health/subject.observe.ts';
import type { Api } from '../../kube/api.ts';
import { withFailover } from '../../kube/failover.ts';
import { newEncryptionKey, rotatedResources, usesKms, withKey } from '../../manifests/encryption-keys.ts';
import { IDENTITY, readEncryption } from '../../manifests/encryption.ts';
import { dataDirOfPod, etcdPrefixOfPod } from '../../manifests/read-pod.ts';
import { keyNameOfValue } from '../../manifests/stored-value.ts';
import { requireSafePlan } from '../../node/converge.ts';
import { fileResource } from '../../registry/kinds.ts';
import { failoverAdminClient } from '../../state/admin.ts';
import { NodebootError } from '../../support/errors.ts';
import { dataAtRisk, fatal } from '../../support/findings.ts';
import { silentReporter } from '../../support/reporter.ts';
import { excerpt, formatSize } from '../../support/text.ts';
import { retry } from '../../support/waiting.ts';
import type { RotatedKey, Turn } from './key.ts';
import { apiServerRestart } from './restarts.render.ts';
import { rewriteAll } from './rewrite.apply.ts';

const CHECK = 'EncryptionKeys';

export const key: RotatedKey = {
  make() {
    const { name, secret } = newEncryptionKey();
    return Promise.resolve({ secret: { secret }, shown: { name } });
  },

  async check(run, { subject }) {
    const { file, hostPath, text = '' } = (await readEncryption(subject.pods['kube-apiserver'], run.host.target)) ?? {};
    if (!file) return [fatal(CHECK, 'This cluster does not encrypt its Secrets', "Run 'nodeboot rollout --hardened'.")];
    if (rotatedResources(text).length === 0)
      return [fatal(CHECK, `${hostPath ?? file} is missing, or has no key`, "See 'nodeboot status' there.")];
    if (usesKms(text)) return [fatal(CHECK, `${hostPath} has a KMS provider`, 'Rotate the key in the KMS.')];
    if ((await etcdOf(run, subject)).length === 0)
      return [
        fatal(CHECK, 'etcd has no https endpoint, so nothing could prove that the old key is unused', 'Give it one.'),
      ];
    const { etcd } = subject.pods;
    const free = etcd ? await run.host.target.freeBytes(dataDirOfPod(etcd)!) : Infinity;
    const message = `etcd's log needs ${formatSize(logBytesOf(etcd))}, and ${formatSize(free)} are free`;
    return free < logBytesOf(etcd) ? [dataAtRisk('Disk', message, 'Free some space there.')] : [];
  },

  async take(session, turn) {
    const { subject, step, shown, held } = turn;
    const { hostPath: path = '', text = '' } =
      (await readEncryption(subject.pods['kube-apiserver'], session.host.target)) ?? {};
    if (step === 'renew') return renew(session, turn, text);
    if (step === 'erase') return subject.pods.etcd && eraseOldValues(session, held.lastLogFile, turn.ignoredChecks);
    // A run that was killed has had its proof, and may have left this member down.
    if (step === 'drop' && !session.unfinished()) await requireNoneStale(session, turn, text);

    const role = step === 'trust' ? 'reads' : step === 'use' ? 'writes' : 'alone';
    const file = fileResource({
      path,
      content: withKey(text, { name: shown.name!, secret: held.secret! }, role),
      secret: true,
    });
    const plan = await session.compare([file, ...apiServerRestart(subject, [path])]);
    // That guard refuses the loss of any key.
    requireSafePlan({ ...session, reporter: silentReporter }, plan, [], step === 'drop' ? ['StoredData'] : []);
    await session.apply(plan);
    const lastLogFile = step === 'drop' && (await listLogFiles(session, subject.pods.etcd)).at(-1);
    return lastLogFile ? { lastLogFile } : undefined;
  },

  after(run, { step }) {
    if (step === 'erase' && run.plan.stored.cluster.etcd.external)
      run.reporter.warn(
        'The old values stay in the files of the external etcd until it is compacted and defragmented, and its log has moved on.',
        'LEFT_OVER',
      );
    return Promise.resolve();
  },
};

/** The first control plane writes all objects, and the others find none to write. */
async function renew(run: Run, turn: Turn, config: string): Promise<void> {
  if (!(await findStale(run, turn, config))) return;
  const api = await failoverAdminClient(run);
  const refusal = await run.timed('rewrite', () => rewriteAll(run, api, rotatedResources(config)));
  await requireNoneStale(run, turn, config, refusal);
}

async function requireNoneStale(run: Run, turn: Turn, config: string, refusal?: string): Promise<void> {
  const stale = await findStale(run, turn, config);
  if (!stale) return;
  const message = `etcd's ${excerpt(stale)} is not stored under the new key, so the old one stays${refusal ? `. ${refusal}` : ''}`;
  throw new NodebootError('PREFLIGHT_FAILED', message, 'Update or delete that object.');
}

/** The key in etcd of a value that needs an old key, or of a Secret in plain that should not be. */
async function findStale(run: Run, { subject, shown }: Turn, config: string): Promise<string | undefined> {
  const root = etcdPrefixOfPod(subject.pods['kube-apiserver']);
  const resources = rotatedResources(config);
  // Only for these is it known where etcd has them.
  const known = resources.filter((name) => ['secrets', 'configmaps'].includes(name)).map((name) => `${root}/${name}`);
  const isStale = (path: string, value: Buffer): boolean => {
    const name = keyNameOfValue(value);
    return name === IDENTITY.name
      ? known.some((folder) => path.startsWith(`${folder}/`))
      : !name.endsWith(` ${shown.name}`);
  };
  const etcd = withFailover(await etcdOf(run, subject));
  for (const folder of known.length === resources.length ? known : [root]) {
    const found = await retry(run, () => findValue(etcd, folder, isStale, run.signal));
    if (found) return found;
  }
}

async function etcdOf(run: Run, { record }: Subject): Promise<Api[]> {
  const { external } = record?.cluster.etcd ?? {};
  return external ? externalEtcd(run, run.host.target, external) : [await ownEtcd(run)];
}
