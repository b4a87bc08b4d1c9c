// A control plane at its new address. Its files are not rendered anew, so edits stay, and no API server need say what they hold.
import { YEAR_MS, identityOf } from '../certs/host-certificate.ts';
import { healthId, runningPod, startsAfter } from '../control-plane/pods.render.ts';
import { COMMIT_POINT, KUBELET_ENABLED, KUBELET_HELD, KUBELET_SERVICE } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import type { Subject } from '../health/subject.observe.ts';
import { moveText, moveValues } from '../manifests/moved-address.ts';
import { CREDENTIAL_NAMES, certificatePath, credentialEntry } from '../manifests/pki-plan.ts';
import { COMPONENTS, manifestPath } from '../manifests/static-pod.render.ts';
import { asHeld, kubeletHealth } from '../node/node.render.ts';
import type { RunningNode } from '../node/running-node.observe.ts';
import { AUTHORITIES } from '../pki/cluster-pki.ts';
import { parseCertificates } from '../pki/inspect.ts';
import { fileResource, idsOf, resource } from '../registry/kinds.ts';
import { type State, stateText } from '../state/state.ts';
import { sameAddress } from '../support/address.ts';
import { checksumOf } from '../support/checksum.ts';
import { diffFields, mergeFields } from '../support/data.ts';
import { parseDuration } from '../support/duration.ts';
import * as paths from '../support/paths.ts';
import { toYaml } from '../support/yaml.ts';
import type { MoveRecord } from './record.ts';

export interface ObservedMove {
  move: MoveRecord;
  subject: Subject;
  node: RunningNode;
  /** Its API server, at the new address. */
  server: string;
  /** Those of `movedPaths` that exist. */
  texts: Map<string, string>;
  /** The client URLs of the other members of etcd. */
  members: string[];
}

const SERVING = ['apiserver', 'etcd-server', 'etcd-peer'] as const;
const KUBECONFIGS = CREDENTIAL_NAMES.filter((name) => !credentialEntry(name).file).map((name) =>
  certificatePath(name, ''),
);
const OF_KUBELET = [paths.KUBELET_ENV_FILE, paths.KUBELET_CONFIG];
const PRIVATE = [paths.BALANCER_FILE, ...COMPONENTS.map((name) => paths.WRITTEN_FOLDER + manifestPath(name))];

export const movedPaths = (certificatesDir: string): string[] => [
  ...[...KUBECONFIGS, ...OF_KUBELET, ...PRIVATE],
  ...SERVING.map((name) => certificatePath(name, certificatesDir)),
];

export const moveRecord = (move: MoveRecord): Resource =>
  fileResource({ path: paths.MOVE_FILE, content: stateText(move), secret: true }, { hidden: true });

/**
 * A kubelet that has not reached an API server since it started replaces no pod, so it is held until the manifests are
 * written. The old address is of no use, so nothing is undone once the kubelet runs again.
 */
export function moveResources(observed: ObservedMove): Resource[] {
  const { move, subject, node, members } = observed;
  const { pods, nodeName = '' } = subject;
  const { socket, status, certificatesDir } = node;
  const files = [...textFiles(observed), ...records(observed), ...certificates(observed)].map((file) => ({
    ...file,
    needs: [KUBELET_HELD],
  }));
  const present = COMPONENTS.filter((name) => pods[name]);
  const manifests = present.map((component) => {
    // That of a run which was killed may be a temporary one.
    const { status: note, ...before } = pods[component]!;
    const pod = moveValues(before, move);
    const needs = [KUBELET_HELD, ...(component === 'etcd' ? [] : [manifestPath('etcd')])];
    return resource('static-pod', manifestPath(component), {
      component,
      socket,
      nodeName,
      pod,
      text: toYaml(pod),
      originals: [before],
      needs,
    });
  });
  const held = asHeld(status);
  const listening = kubeletHealth(node, 0);
  const peer =
    pods.etcd &&
    resource('etcd-peer', 'etcd-peer', { pod: moveValues(pods.etcd, move), members, needs: [COMMIT_POINT] });
  return [
    moveRecord(move),
    resource('service', KUBELET_HELD, { state: 'held', status, needs: [paths.MOVE_FILE] }),
    ...files,
    ...manifests,
    resource('service', KUBELET_ENABLED, { state: 'enabled', status: held, needs: idsOf([...files, ...manifests]) }),
    resource('service', KUBELET_SERVICE, { state: 'running', status: held, needs: [KUBELET_ENABLED] }),
    listening,
    resource('commit-point', COMMIT_POINT, { needs: [listening.id] }),
    ...(peer ? [peer] : []),
    ...present.flatMap((component) =>
      runningPod({ component, socket }, certificatesDir, [listening.id, ...startsAfter(component)]),
    ),
    resource('heartbeat', 'registered', {
      name: nodeName,
      asAdmin: true,
      needs: [KUBELET_SERVICE, healthId('kube-apiserver')],
    }),
  ];
}

function textFiles({ move, texts }: ObservedMove): Resource[] {
  return [...KUBECONFIGS, ...OF_KUBELET, ...PRIVATE].flatMap((path) => {
    const text = texts.get(path) ?? '';
    const content = moveText(text, move);
    const file = { path, content, secret: !OF_KUBELET.includes(path) };
    return content === text ? [] : fileResource(file, { hidden: PRIVATE.includes(path) });
  });
}

function records({ move, subject: { state, record }, texts }: ObservedMove): Resource[] {
  const moved = [
    [paths.STATE_FILE, state && movedState(state, move, texts)],
    // The config files as they were last applied stay, so one that still has the old address changes nothing back.
    [paths.CONTROL_PLANE_FILE, record && { ...record, cluster: moveValues(record.cluster, move) }],
  ] as const;
  return moved.flatMap(([path, fields]) =>
    fields ? fileResource({ path, content: stateText(fields), secret: true }, { hidden: true }) : [],
  );
}

function movedState(state: State, move: MoveRecord, texts: Map<string, string>): State {
  const moved = moveValues(state, move);
  for (const path of OF_KUBELET) {
    const text = texts.get(path) ?? '';
    if (moved.checksums?.[path] === checksumOf(text)) moved.checksums[path] = checksumOf(moveText(text, move));
  }
  // The files in /etc/nodeboot may still have the old address, and the daemon would go back to it.
  const overrides = moved.overrides && mergeFields(moved.overrides, diffFields(state.inputs, moved.inputs));
  return { ...moved, overrides };
}

function certificates({ move, subject: { record }, node: { certificatesDir }, texts }: ObservedMove): Resource[] {
  return SERVING.flatMap((name) => {
    const path = certificatePath(name, certificatesDir);
    const [present] = parseCertificates(texts.get(path) ?? '');
    if (!present) return [];
    const { authority, usedBy } = credentialEntry(name);
    const { altNames = [], ...subject } = identityOf(present);
    const kept = altNames.filter((other) => ![...move.from, move.to].some((address) => sameAddress(address, other)));
    return resource('certificate', path, {
      subject: { ...subject, altNames: [...kept, move.to] },
      formerNames: move.from,
      signer: `${certificatesDir}/${AUTHORITIES[authority].file}`,
      algorithm: record?.cluster.encryptionAlgorithm ?? 'RSA-2048',
      validityMs: parseDuration(record?.cluster.certificateValidityPeriod ?? '') ?? YEAR_MS,
      usedBy,
    });
  });
}
