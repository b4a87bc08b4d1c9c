// Which Kubernetes each command installs.
import { readKubernetesVersion, readRepository } from '../config/cluster-values.ts';
import type { Config } from '../config/config.ts';
import { nodeSpecOf } from '../config/node-spec.ts';
import type { Run } from '../engine/run.ts';
import type { Session } from '../engine/session.ts';
import { minorOf } from '../kubelet/version.ts';
import { DEFAULT_REPOSITORY } from '../manifests/cluster.ts';
import { isWholeVersion, resolveVersion } from '../manifests/version-label.ts';
import { readExistingNode, withExistingNode } from '../state/existing-node.observe.ts';
import { type Fields, digString } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { quoted } from '../support/text.ts';
import { type Bundle, unfitBundle } from './bundle/read.observe.ts';
import type { InstallGoal } from './install.observe.ts';
import { findInstalled } from './installed.observe.ts';
import { DEFAULT_KUBERNETES } from './software.ts';

export interface GoalOptions {
  /** By default, any tree below --root is an image. */
  isImage?: boolean;
  /** For a join: the ClusterConfiguration that the cluster has. */
  askCluster?: (session: Session) => Promise<Fields | undefined>;
  /** The command is there to change the version, as `install` is. Any other leaves a node the kubelet that it has. */
  replacesKubelet?: boolean;
}

const bare = (version: string): string => version.replace(/^v/, '');

export async function chooseGoal(
  run: Session,
  config: Config,
  bundle: Bundle | undefined,
  options: GoalOptions,
): Promise<InstallGoal> {
  const { askCluster, replacesKubelet, isImage = run.host.target.root !== '/' } = options;
  const existing = await readExistingNode(run.host.target);
  const { given } = withExistingNode(nodeSpecOf(config), existing);
  const { kubernetesVersion: label, imageRepository: ownRepository } = config.documents.ClusterConfiguration ?? {};
  const present = await findInstalled(run.host, 'kubelet');
  const isJoined = existing.identity !== undefined;
  const ofKubelet = given.kubeletVersion?.value;
  const ofCluster = isWholeVersion(label) ? label : undefined;
  const named = replacesKubelet ? (ofCluster ?? ofKubelet) : (ofKubelet ?? ofCluster);
  const kept = isJoined && !(replacesKubelet && (named ?? bundle)) ? present?.version : undefined;

  const answer = kept ? undefined : await askCluster?.(run);
  const cluster = readClusterChoice(answer ?? (isJoined ? existing.settings.clusterConfig : undefined));
  const repositories = [ownRepository, bundle?.index.imageRepository, cluster.repository];
  const imageRepository = (answer && !bundle ? repositories.toReversed() : repositories).find(Boolean);
  const goal = (version: string, match: InstallGoal['match']): InstallGoal => ({
    kubernetes: bare(version),
    match,
    given,
    imageRepository,
    isJoined,
    isImage,
  });

  if (kept) return goal(kept, 'any');
  if (cluster.version && !ofKubelet && (answer ?? !named)) {
    if (bundle) validateForCluster(run, bundle, cluster.version, cluster.repository);
    return goal(bundle?.index.kubernetesVersion ?? cluster.version, replacesKubelet && bundle ? 'exact' : 'minor');
  }
  if (bundle) return goal(named ?? resolveVersion(label, bundle.index.kubernetesVersion, "the bundle's"), 'exact');
  // A control plane's version is no reason to refuse somebody's kubelet of the same minor version.
  if (named) return goal(named, replacesKubelet || ofKubelet || present?.isOwn ? 'exact' : 'minor');
  if (present?.version) return goal(resolveVersion(label, present.version), 'any');
  const version = resolveVersion(label, DEFAULT_KUBERNETES, "nodeboot's default");
  run.reporter.warn(
    `No version is named, and nodeboot looks none up: it takes ${version}. Choose with --kubernetes-version.`,
    'ASSUMED',
  );
  return goal(version, 'exact');
}

/** What a cluster says becomes part of a URL, a path and containerd's config. */
export function readClusterChoice(cluster: Fields | undefined): { version?: string; repository?: string } {
  const version = digString(cluster, 'kubernetesVersion');
  const repository = digString(cluster, 'imageRepository');
  try {
    return {
      version: version && isWholeVersion(version) ? readKubernetesVersion(version) : undefined,
      repository: repository ? readRepository(repository) : undefined,
    };
  } catch {
    const message = `The cluster names the version ${quoted(version)} and the repository ${quoted(repository)}, and one is not valid`;
    throw new NodebootError('CONFIG_INVALID', message, 'Fix the ConfigMap kube-system/kubeadm-config.');
  }
}

function validateForCluster(
  { reporter }: Run,
  { name, index }: Bundle,
  cluster: string,
  repository = DEFAULT_REPOSITORY,
): void {
  const behind = minorOf(cluster) - minorOf(index.kubernetesVersion);
  if (behind >= 0 && behind <= 3) {
    const proxy = `${repository}/kube-proxy:v${bare(cluster)}`;
    const hasOther = index.images.some((image) => image.name.includes('/kube-proxy:') && image.name !== proxy);
    return hasOther
      ? reporter.warn(`The cluster's kube-proxy is ${proxy}, which the bundle lacks.`, 'HOST_INCOMPLETE')
      : undefined;
  }
  const message = `The bundle ${name} has Kubernetes ${index.kubernetesVersion}, which may not run in a cluster of ${bare(cluster)}`;
  throw unfitBundle(message, `Make one with 'nodeboot bundle --kubernetes-version ${bare(cluster)}'.`);
}
