// The key that signs the tokens of service accounts.
import type { Session } from '../../engine/session.ts';
import { enforce, ignoreFailures } from '../../health/preflight.ts';
import { DEFAULT_ALGORITHM } from '../../manifests/cluster.ts';
import { flagOfPod, wordsOfPod } from '../../manifests/read-pod.ts';
import { publicKeyOf } from '../../pki/cluster-pki.ts';
import { generateKey } from '../../pki/keys.ts';
import { fileResource } from '../../registry/kinds.ts';
import { failoverAdminClient } from '../../state/admin.ts';
import { fail, fatal } from '../../support/findings.ts';
import { someOf } from '../../support/text.ts';
import { sleep } from '../../support/waiting.ts';
import { callerOf } from '../api-retry.ts';
import { write } from '../coordinator/write.apply.ts';
import { kubeletRestart } from '../node/restart.ts';
import type { RotatedKey, Turn } from './key.ts';
import { listRunningPods } from './pods.observe.ts';
import { apiServerRestart } from './restarts.render.ts';
import { findTokenSecrets, reissueToken, sealFilesAnew } from './token-key-users.apply.ts';
import { podsWithOtherTokens } from './tokens.observe.ts';

// Kubernetes' clients read their token's file again after a minute.
const REREAD_MS = 60_000;
// A kubelet that starts writes its pods' volumes again at once, and otherwise at each pod's next sync.
const REPLACED_WITHIN_MS = 150_000;

export const key: RotatedKey = {
  async make({ encryptionAlgorithm = DEFAULT_ALGORITHM }) {
    const privateKey = await generateKey(encryptionAlgorithm);
    return { secret: { privateKey }, shown: { publicKey: publicKeyOf(privateKey, '') } };
  },

  check(_, { subject: { pods, certificatesDir } }) {
    const pod = pods['kube-apiserver'];
    const isUsual =
      flagOfPod(pod, 'service-account-signing-key-file') === `${certificatesDir}/sa.key` &&
      wordsOfPod(pod).includes(`--service-account-key-file=${certificatesDir}/sa.pub`);
    const message = `The API server does not use sa.key and sa.pub of ${certificatesDir}`;
    return Promise.resolve(isUsual ? [] : [fatal('ServiceAccountKey', message, 'Rotate its key where that is kept.')]);
  },

  hold: async ({ host }, { subject }) => ({
    formerKey: (await host.target.read(`${subject.certificatesDir}/sa.key`)) ?? '',
  }),

  async take(session, turn) {
    const { subject, step, shown, held } = turn;
    if (step === 'renew') {
      await replaceTokens(session, turn);
      if (!turn.isControlPlane) return;
      const call = callerOf(session, await failoverAdminClient(session));
      return call((api, signal) => sealFilesAnew({ ...session, signal }, api, held.formerKey ?? '', shown.publicKey!));
    }
    const path = `${subject.certificatesDir}/sa.${step === 'use' ? 'key' : 'pub'}`;
    const others = ((await session.host.target.read(path)) ?? '').replace(shown.publicKey!, '').trim();
    const content = step === 'use' ? held.privateKey! : `${step === 'trust' ? `${others}\n` : ''}${shown.publicKey}`;
    await session.converge([fileResource({ path, content, secret: true }), ...apiServerRestart(subject, [path])]);
  },

  async before(run, { step, shown, reissued = [] }, save) {
    if (step !== 'renew') return;
    const names = await run.call((api, signal) => findTokenSecrets(api, shown.publicKey!, signal));
    await save({ reissued: [...new Set([...reissued, ...names])] });
    for (const name of names) await write(run, 'reissue', name, (api, signal) => reissueToken(api, name, signal));
  },

  async after(run, { step }) {
    if (step !== 'renew') return;
    run.reporter.step('Waiting a minute for pods to read their new tokens');
    await sleep(REREAD_MS, run.signal);
  },

  podsToRestart: (api, { reissued = [] }, signal) =>
    listRunningPods(api, signal, ({ metadata, spec }) => {
      const names = JSON.stringify(spec).matchAll(
        /"(?:secretName":|secret(?:Key)?(?:Ref)?":\{[^{}]*?"name":)"([^"]+)"/g,
      );
      return [...names].some(([, name]) => reissued.includes(`${metadata.namespace}/${name}`));
    }),
};

/** A kubelet holds its pods' tokens in memory for most of their life, and asks for new ones as it starts. */
async function replaceTokens(session: Session, { subject, shown, ignoredChecks }: Turn): Promise<void> {
  const find = (): Promise<string[]> => podsWithOtherTokens(session, subject, shown.publicKey!);
  if ((await find()).length > 0 || session.unfinished()) await session.converge(await kubeletRestart(session, subject));
  let pods = await find();
  for (let ms = 0; pods.length > 0 && ms < REPLACED_WITHIN_MS; ms += 500)
    pods = await sleep(500, session.signal).then(find);
  const finding = fail(
    'OldTokens',
    `These pods have got no token from the new key: ${someOf(pods)}`,
    'Delete them. Their service accounts may be gone.',
  );
  if (pods.length > 0) enforce(ignoreFailures([finding], ignoredChecks), session.reporter);
}
