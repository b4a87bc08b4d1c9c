// An upgrade changes an add-on's image and what the patches say. All else in it is an administrator's to tune.
import { addonObjects } from '../control-plane/cluster-objects.render.ts';
import type { ControlPlaneSpec } from '../control-plane/inputs.ts';
import type { Resource } from '../engine/resource.ts';
import type { Cluster } from '../manifests/cluster.ts';
import { corednsObjects, isDefaultCorefile } from '../manifests/coredns.render.ts';
import { imageOf } from '../manifests/images.ts';
import type { Patch } from '../manifests/patches.ts';
import { imageOfPod, tagOf } from '../manifests/read-pod.ts';
import { strategicMerge } from '../manifests/strategic-merge.ts';
import { isOlder } from '../manifests/version-label.ts';
import { resource } from '../registry/kinds.ts';
import { dig, digString } from '../support/data.ts';
import { type Finding, pass, warn } from '../support/findings.ts';
import { type ApiObject, objectName } from '../support/object.ts';

/** The add-ons' objects in the cluster. An upgrade does not bring back one that was deleted. */
export type LiveAddons = Record<'corefile' | 'coredns' | 'proxy', ApiObject | undefined>;

export interface AddonImage {
  name: 'coredns' | 'kube-proxy';
  from: string;
  to: string;
}

const imageIn = (workload: ApiObject | undefined): string | undefined =>
  imageOfPod({ metadata: workload?.metadata, spec: dig(workload, 'spec', 'template', 'spec') });

/** An add-on's workload, with another image in its main container. */
export function withImage(workload: ApiObject, image: string): ApiObject {
  const containers = [{ name: workload.metadata.name, image }];
  return strategicMerge(workload, { spec: { template: { spec: { containers } } } }) as ApiObject;
}

const isUsualImage = ({ from, to }: Omit<AddonImage, 'name'>): boolean =>
  from.startsWith(to.slice(0, -tagOf(to).length)) && /^v?[\d.]+$/.test(tagOf(from));

/** A CoreDNS that nobody here chose may have plugins of its own, which its Corefile needs. */
function isOwnBuild({ dns }: Cluster, { from, to }: AddonImage): boolean {
  const isChosen = dns.imageTag ?? dns.imageRepository;
  return !isChosen && from !== to && (!isUsualImage({ from, to }) || isOlder(tagOf(to), tagOf(from)));
}

function imagesOfAddons(cluster: Cluster, { coredns, proxy }: LiveAddons): AddonImage[] {
  const present = {
    coredns: !cluster.dns.disabled && imageIn(coredns),
    'kube-proxy': !cluster.proxy.disabled && imageIn(proxy),
  };
  return (['kube-proxy', 'coredns'] as const).flatMap((name) => {
    const from = present[name];
    return from ? [{ name, from, to: imageOf(cluster, name) }] : [];
  });
}

/** The present and the new image of each add-on that an upgrade changes. */
export const addonImages = (cluster: Cluster, live: LiveAddons): AddonImage[] =>
  imagesOfAddons(cluster, live).filter((image) => image.name !== 'coredns' || !isOwnBuild(cluster, image));

const corefileOf = ({ corefile }: LiveAddons): string => digString(corefile, 'data', 'Corefile') ?? '';

export function addonFindings(cluster: Cluster, live: LiveAddons): Finding[] {
  const check = 'CoreDNSMigration';
  const image = imagesOfAddons(cluster, live).find(({ name }) => name === 'coredns');
  if (!image) return [];
  if (isOwnBuild(cluster, image)) {
    if (isUsualImage(image)) return [pass(check, `CoreDNS stays on ${image.from}, which is newer`)];
    const hint = 'To have it upgraded, name its image under dns in the ClusterConfiguration.';
    return [warn(check, `CoreDNS stays on ${image.from} with its Corefile, and does not become ${image.to}`, hint)];
  }
  if (image.from === image.to || isDefaultCorefile(corefileOf(live), cluster))
    return [pass(check, `CoreDNS is to run ${image.to}`)];
  return [
    warn(
      check,
      'The Corefile has been edited, and is kept as it is',
      `Check it against the notes of CoreDNS ${tagOf(image.to)}.`,
    ),
  ];
}

export function addonResources(spec: ControlPlaneSpec, live: LiveAddons): Resource[] {
  const { cluster } = spec.node;
  const { kubeconfig, patches } = spec.host;
  const workloadOf = (name: string, applied: Patch[]): ApiObject =>
    addonObjects({ ...spec, proxyConfig: {} }, applied)
      .flatMap(([, objects]) => objects)
      .find(({ spec, metadata }) => metadata.name === name && dig(spec, 'template'))!;
  const update = (name: string, object: ApiObject, from: ApiObject): Resource =>
    resource('api-object', objectName(object), { phase: `addon/${name}`, kubeconfig, object, from });

  return addonImages(cluster, live).flatMap(({ name, from: image }) => {
    const workload = update(name, workloadOf(name, patches), withImage(workloadOf(name, []), image));
    if (name !== 'coredns' || !isDefaultCorefile(corefileOf(live), cluster)) return [workload];
    const map = corednsObjects(cluster).find(({ kind }) => kind === 'ConfigMap')!;
    return [workload, update(name, map, { ...map, data: { Corefile: corefileOf(live) } })];
  });
}
