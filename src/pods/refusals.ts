// Why a manifest must not be replaced.
import type { Files } from '../host/files.ts';
import { settingsThatKeep } from '../manifests/edits.ts';
import { dataDirOfPod } from '../manifests/read-pod.ts';
import { isComponent, manifestPath } from '../manifests/static-pod.render.ts';
import { type Fields, digString } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { MANIFESTS_FOLDER } from '../support/paths.ts';
import { parseYamlFields, toYaml } from '../support/yaml.ts';

/** The kubelet reads every file whose name does not begin with a dot, and may go on running the one from a copy. */
export async function refuseSecondManifest(files: Files, component: string): Promise<NodebootError | undefined> {
  const paths = (await files.list(MANIFESTS_FOLDER)).flatMap((name) =>
    name.startsWith('.') ? [] : `${MANIFESTS_FOLDER}/${name}`,
  );
  for (const path of paths.filter((other) => other !== manifestPath(component))) {
    const pod = (await files.stat(path))?.type === 'file' ? parseYamlFields((await files.read(path)) ?? '') : undefined;
    if (digString(pod, 'metadata', 'name') !== component || digString(pod, 'metadata', 'namespace') !== 'kube-system')
      continue;
    const message = `${path} is a second manifest of ${component}, which the kubelet may run in place of the new one`;
    return new NodebootError('PREFLIGHT_FAILED', message, `Move it out of ${MANIFESTS_FOLDER}. Nothing was changed.`);
  }
  return undefined;
}

export function refuseOtherData(present: Fields, wanted: Fields): NodebootError | undefined {
  const [from, to] = [present, wanted].map(dataDirOfPod);
  if (!from || from === to) return undefined;
  return new NodebootError(
    'ETCD_DATA_MOVED',
    `${manifestPath('etcd')} has etcd keep its data in ${from}, and this run would start it on ${to ?? 'other data'}`,
    `If ${from} is the data to keep, as after a restore, say so in the ClusterConfiguration:\n${toYaml({ etcd: { local: { dataDir: from } } })}Nothing was changed.`,
  );
}

export function refuseEdits(component: string, edits: Fields, present: Fields | undefined): NodebootError {
  const { config, patch } = present && isComponent(component) ? settingsThatKeep(edits, component, present) : {};
  const ways = [
    config &&
      `To keep that, add to the ClusterConfiguration ('kubectl -n kube-system get cm kubeadm-config -o yaml' shows it):\n${config}`,
    patch && `To keep ${config ? 'the rest' : 'that'}, give --patches a folder with ${component}.yaml:\n${patch}`,
    `To replace the manifest and save a copy of it, add --overwrite-edits. Nothing was changed.`,
  ];
  const message = `${manifestPath(component)} ${present ? 'was edited by hand, and this run would lose the edit' : 'is not a YAML mapping'}`;
  return new NodebootError('MANIFEST_EDITED', message, ways.filter(Boolean).join(''));
}
