// The CAs of the cluster, of etcd and of the front proxy.
import { DEFAULT_ALGORITHM } from '../../manifests/cluster.ts';
import { bridgePath } from '../../manifests/pki-plan.ts';
import { AUTHORITIES, hasExpired, issue, readPair } from '../../pki/cluster-pki.ts';
import { parseCertificates, pinsOf } from '../../pki/inspect.ts';
import { generateKey } from '../../pki/keys.ts';
import { type KeyPair, crossSign, maySignCas } from '../../pki/x509.ts';
import { parseDuration } from '../../support/duration.ts';
import type { Calls } from '../api-retry.ts';
import { write } from '../coordinator/write.apply.ts';
import { checkCaRotation } from './ca-checks.observe.ts';
import { takeCaStep } from './ca-node.apply.ts';
import { trusting } from './ca.render.ts';
import type { NewKeys, RotatedKey } from './key.ts';
import { listRunningPods } from './pods.observe.ts';
import { publishToExtensions, publishToJoins, restartOwnPods } from './published-ca.apply.ts';

export const key: RotatedKey = {
  async make({ etcd, encryptionAlgorithm = DEFAULT_ALGORITHM, caCertificateValidityPeriod }, id, supplied = {}) {
    const keys: NewKeys = { secret: {}, shown: {} };
    for (const [name, { file, commonName }] of Object.entries(AUTHORITIES).filter(
      ([own]) => etcd.local ?? own !== 'etcd-ca',
    )) {
      // With a name of its own, no client takes it for the old one.
      const subject = { commonName: `${commonName}@${id}`, usages: [], isCa: true };
      keys.secret[name] = supplied[`${file}.key`] ?? (await generateKey(encryptionAlgorithm));
      keys.shown[name] =
        supplied[`${file}.crt`] ??
        (await issue(subject, keys.secret[name], parseDuration(caCertificateValidityPeriod) ?? 0));
    }
    return keys;
  },

  check: checkCaRotation,

  /** Pods read the CA once. Through the bridge, those that only know an earlier one still accept the API server. */
  async hold({ host: { target } }, { subject, shown }) {
    const stem = `${subject.certificatesDir}/ca`;
    const old = (await readPair(stem, target)) as KeyPair;
    const earlier = parseCertificates((await target.read(bridgePath(stem))) ?? '').filter((link) => !hasExpired(link));
    if (pinsOf(old.certificate)[0] === pinsOf(shown.ca!)[0]) return { bridge: earlier.join('') };
    return { bridge: maySignCas(old.certificate) ? (await crossSign(shown.ca!, old)) + earlier.join('') : '' };
  },

  take: takeCaStep,

  async before(run, { step, shown }) {
    const change = (ca: string): string => (step === 'trust' ? trusting(ca, shown.ca!) : shown.ca!);
    if (step === 'trust' || step === 'drop')
      await write(run, 'update', 'cluster-info', (api, signal) => publishToJoins(api, change, signal));
  },

  async after(run, { id, step, shown }) {
    if (step !== 'trust' && step !== 'drop') return;
    const update = (calls: Calls<void>): Promise<void> => write(run, 'update', "the CA's users", calls);
    const pins = pinsOf(shown.ca!);
    const isWanted = (ca: string): boolean =>
      step === 'trust' ? pinsOf(ca).includes(pins[0]!) : String(pinsOf(ca)) === String(pins);
    if (step === 'drop')
      await update((api, signal) => publishToExtensions(api, shown.ca!, shown['front-proxy-ca']!, signal));
    await update((api, signal) => restartOwnPods(api, `${id}-${step}`, isWanted, signal));
  },

  podsToRestart: (api, _, signal) =>
    listRunningPods(api, signal, ({ metadata: { namespace, labels }, spec }) => {
      const isOwn = namespace === 'kube-system' && ['kube-dns', 'kube-proxy'].includes(labels?.['k8s-app'] ?? '');
      return !isOwn && JSON.stringify(spec).includes('"kube-root-ca.crt"');
    }),
};
