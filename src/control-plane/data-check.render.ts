import { WRITTEN_BY_NODEBOOT } from '../kubelet/configuration.render.ts';
import { listAt } from '../manifests/read-pod.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import { stampPathOf } from '../state/data-record.ts';
import { notePathOf } from '../state/restored.ts';
import { type Fields, digString } from '../support/data.ts';
import { DATA_FILE, isWithin } from '../support/paths.ts';
import { shellWord } from '../support/shell.ts';

/** The same decisions as in etcd/cluster-identity.observe.ts, for a boot at which nodeboot does not run. */
export function renderDataCheck(mounts: string[], dataDir: string, etcd: Fields | undefined): string {
  // The check holds while the manifest has this volume, whose path may be a parent of the data's folder.
  const paths = listAt(etcd, 'spec', 'volumes').flatMap((volume) => digString(volume, 'hostPath', 'path') ?? []);
  const volume = paths.find((path) => isWithin(dataDir, path));
  const [member, stamp, note] = [`${dataDir}/member`, stampPathOf(dataDir), notePathOf(dataDir)].map(shellWord);
  const isMounted = (mount: string): string =>
    `grep -qF ${shellWord(` ${mount.replaceAll(' ', '\\040')} `)} /proc/self/mountinfo || refuse ${shellWord(`${mount} is not mounted`)}\n`;
  return `${WRITTEN_BY_NODEBOOT}\
# It runs before the kubelet starts. On a folder without its data, etcd would found a new cluster.
refuse() { echo "Error: $1, so the kubelet must not start etcd. See 'nodeboot status'." >&2; exit 1; }
[ -e ${DATA_FILE} ] || exit 0
sed -n 's/^ *path: *//p' ${manifestPath('etcd')} 2>/dev/null | tr -d "\\"'" | grep -qxF ${shellWord(volume ?? dataDir)} || exit 0
${mounts.map(isMounted).join('')}\
[ -d ${member} ] || refuse ${shellWord(`${dataDir} holds no data`)}
id=$(sed -n 's/^ *"clusterId": "\\(.*\\)".*/\\1/p' ${DATA_FILE})
if [ -e ${stamp} ]; then
  grep -qF "$id" ${stamp}
else
  [ -e ${note} ] || grep -rqF "$id" ${member}
fi || refuse ${shellWord(`${dataDir} holds the data of another cluster`)}
`;
}
