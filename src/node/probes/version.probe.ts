import { type Observation, type Probing, ask, failing } from '../../health/probe.ts';
import { isOutdated } from '../../host/system.ts';
import { minorOf, parseVersion } from '../../kubelet/version.ts';
import { detectKubelet } from '../detect/kubelet.observe.ts';
import { askForOwnNode } from './cluster.probe.ts';
import { kubeletProcess } from './kubelet.probe.ts';
import { askAsNode } from './own-pods.observe.ts';

/** Reports only a kubelet that is newer than the API server, which Kubernetes does not support. */
export async function probeVersion(probing: Probing): Promise<Observation[]> {
  const reply = await askAsNode(probing, (api, signal) =>
    api.call<{ gitVersion?: string }>('GET', '/version', { signal }),
  );
  const server = parseVersion(reply?.gitVersion ?? '');
  const kubelet = server && (await ask(probing, installedVersion, 0.9)).value;
  if (!server || !kubelet || minorOf(kubelet) <= minorOf(server)) return [];
  const next = minorOf(kubelet) === minorOf(server) + 1 ? `v${kubelet}` : `v1.${minorOf(server) + 1}.PATCH`;
  return [
    failing(
      `The kubelet is ${kubelet} and the API server ${server}, and a kubelet must not be of a newer minor version`,
      `Upgrade the control planes first, with 'nodeboot upgrade apply ${next}'; or install a kubelet 1.${minorOf(server)} here.`,
    ),
  ];
}

/** The Node says which kubelet runs, which spares starting the program unless that is another by now. */
async function installedVersion(probing: Probing): Promise<string | undefined> {
  const { host, subject } = probing;
  const running = await kubeletProcess(probing);
  if (running && !(await isOutdated(host.files, running))) {
    const { value: node } = await askForOwnNode(probing, subject.identity!.access.server);
    return parseVersion(node?.status?.nodeInfo?.kubeletVersion ?? '');
  }
  const { facts, findings } = await detectKubelet(host, undefined);
  return findings.some(({ assumed }) => assumed) ? undefined : facts.kubeletVersion.value;
}
