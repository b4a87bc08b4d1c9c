import type { Kind, Resource, View } from '../engine/resource.ts';
import { findDataFault, findMountFault } from '../etcd/cluster-identity.observe.ts';
import { ENCRYPTION_FLAG, findLoss, readEncryption } from '../manifests/encryption.ts';
import { unmountedFlagsOf } from '../manifests/mounts.ts';
import { dataDirOfPod } from '../manifests/read-pod.ts';
import { COMPONENTS, manifestPath } from '../manifests/static-pod.render.ts';
import { readPod } from '../state/pods.observe.ts';
import type { Fields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, dataAtRisk, fail } from '../support/findings.ts';
import { CONTROL_PLANE_FILE, KUBELET_KUBECONFIG, WRITTEN_FOLDER } from '../support/paths.ts';
import { parseYamlFields } from '../support/yaml.ts';
import { checkDataDir } from './preflight.observe.ts';

/** The engine adds this guard to every plan that may start a control plane's pods. It needs all other resources. */
export interface StoredData extends Resource {
  /** The plan gives etcd other data, and the keys that go with that. */
  isRestore: boolean;
}

export const kind: Kind<StoredData> = {
  scope: 'file',
  async compare({ id, isRestore }, view) {
    const isLive = view.host.target.root === '/';
    const planned = dataDirOfPod(await readPod(view, 'etcd'));
    const refusal = isLive && ((await findMountFault(view, planned)) ?? (!isRestore && (await findDataFault(view))));
    if (refusal) return [{ action: 'fix', target: id, refusal }];
    const checks = isRestore ? [] : [checkEncryption, ...(isLive ? [checkVolumes, checkEarlierData] : [])];
    const findings = (await Promise.all(checks.map((check) => check(view)))).flat();
    return findings.map((finding, index) => {
      const { check, message, hint } = finding;
      const way = `${hint}\nTo go on regardless: --ignore-preflight-errors=${check}`;
      const refusal = new NodebootError('PREFLIGHT_FAILED', `[${check}] ${message}`, way);
      return { action: 'fix', target: `${id}/${index}`, refusal, finding };
    });
  },
};

async function checkEncryption(view: View): Promise<Finding[]> {
  const { target } = view.host;
  const present = (await readPod(target, 'kube-apiserver')) ?? (await lostPod(view));
  const planned = await readPod(view, 'kube-apiserver');
  if (!present || !planned) return [];
  const lost = findLoss(await readEncryption(present, target), await readEncryption(planned, view));
  if (!lost) return [];
  const isPlain = lost.startsWith('the provider identity');
  const hint = isPlain
    ? 'List the provider identity last in the new config, until every such object is written again.'
    : `Keep --${ENCRYPTION_FLAG}, its volume and its keys. To give one up, first put its successor, or the provider identity, first in that config on every control plane, and write every such object again.`;
  const what = isPlain ? 'stored in plain' : 'encrypted with that';
  return [dataAtRisk('StoredData', `The API server would lose ${lost}, and could not read what is ${what}`, hint)];
}

/** The copy of a manifest that is gone or damaged. After `kubeadm reset`, it is of a cluster that is gone too. */
async function lostPod({ host: { target } }: View): Promise<Fields | undefined> {
  const copy = await target.read(WRITTEN_FOLDER + manifestPath('kube-apiserver'));
  return copy && (await target.lstat(KUBELET_KUBECONFIG)) ? parseYamlFields(copy) : undefined;
}

/** A flag that the running pod has already is left alone: its file may be part of the image. */
async function checkVolumes(view: View): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const component of COMPONENTS.filter((name) => view.planned(manifestPath(name)))) {
    const known = unmountedFlagsOf(await readPod(view.host.target, component));
    const hint = 'Add an entry for it to extraVolumes. If the file is part of the image, ignore this check.';
    for (const flag of unmountedFlagsOf(await readPod(view, component)).filter((item) => !known.includes(item)))
      findings.push(
        fail('ExtraVolumes', `${component} would get ${flag}, and none of its volumes holds that file`, hint),
      );
  }
  return findings;
}

/** Preflight has this check too, but preflight can be skipped. */
async function checkEarlierData(view: View): Promise<Finding[]> {
  const signs = [manifestPath('etcd'), manifestPath('kube-apiserver'), CONTROL_PLANE_FILE];
  if ((await Promise.all(signs.map((path) => view.host.target.lstat(path)))).some(Boolean)) return [];
  const findings = await checkDataDir(view, dataDirOfPod(await readPod(view, 'etcd')));
  return findings.filter(({ outcome }) => outcome === 'fail');
}
