// Whether a control plane is well enough to be upgraded. Nothing here waits for a pod to be scheduled.
import type { ControlPlaneSpec } from '../control-plane/inputs.ts';
import type { Run } from '../engine/run.ts';
import { causeProbes, diagnose, isCause } from '../health/diagnose.ts';
import { readSubject } from '../health/subject.observe.ts';
import { isReady, readyCondition, isControlPlane } from '../kube/objects.ts';
import { COMPONENTS, manifestPath } from '../manifests/static-pod.render.ts';
import { containersOf, isRunning } from '../pods/await-pod.observe.ts';
import { type Finding, fail, pass } from '../support/findings.ts';
import { SNAPSHOTS_FOLDER } from '../support/paths.ts';
import { sleep } from '../support/waiting.ts';
import type { LiveCluster } from './cluster.observe.ts';

export function checkControlPlaneNodes({ nodes }: LiveCluster): Finding[] {
  const check = 'ControlPlaneNodesReady';
  const failures = nodes
    .filter((node) => isControlPlane(node) && !isReady(node))
    .map((node) => `${node.metadata.name} is not Ready: ${readyCondition(node)?.message ?? 'it has not said why'}`)
    .map((message) => fail(check, message, "Run 'nodeboot status' there."));
  return failures.length > 0 ? failures : [pass(check, "Every control plane's Node is Ready")];
}

// A component that lost its lease in an outage just now is back within this time.
const RESTARTS_WITHIN_MS = 15_000;

export async function checkComponents(run: Run, spec: ControlPlaneSpec, waitsForRestarts: boolean): Promise<Finding[]> {
  const until = performance.now() + (waitsForRestarts ? RESTARTS_WITHIN_MS : 0);
  for (; ; await sleep(250, run.signal)) {
    const findings = await findComponents(run, spec);
    const isDown = findings.some(({ check, outcome }) => check === 'ControlPlaneHealth' && outcome === 'fail');
    if (!isDown) return findings;
    if (performance.now() >= until) return [...findings, ...(await findCause(run))];
  }
}

async function findCause(run: Run): Promise<Finding[]> {
  const subject = await readSubject(run.host.target);
  const rows = causeProbes(subject).filter(({ name }) => name !== 'endpoint' && name !== 'node');
  const found = await diagnose(run, subject, rows);
  const cause = found.find((item) => isCause(item) && !item.isTransient);
  return cause ? [fail('ControlPlaneHealth', `The cause: ${cause.observed}`, cause.hint)] : [];
}

async function findComponents(run: Run, { host, node, existing }: ControlPlaneSpec): Promise<Finding[]> {
  const socket = host.kubelet.facts.criSocket.value;
  const findings: Finding[] = [];
  for (const component of COMPONENTS.filter((name) => name !== 'etcd' || node.cluster.etcd.local)) {
    const containers = await containersOf(run, { component, socket }).catch(() => undefined);
    if (!existing.pods[component]) {
      findings.push(fail('StaticPodManifest', `${manifestPath(component)} is missing or is no YAML`, 'Put it back.'));
    } else if (containers && !containers.some(isRunning)) {
      findings.push(fail('ControlPlaneHealth', `${component} is not running`, "'nodeboot status' says more."));
    }
  }
  return findings.length > 0 ? findings : [pass('ControlPlaneHealth', "This node's components are running")];
}

// For etcd's next log files, which are 64 MB each, and for the new containers.
const SPARE_BYTES = 256 * 2 ** 20;

export async function checkSnapshotSpace({ host }: Run, dbBytes: number): Promise<Finding[]> {
  const free = await host.target.freeBytes(SNAPSHOTS_FOLDER);
  const needed = dbBytes + SPARE_BYTES;
  const mib = (bytes: number): string => `${Math.round(bytes / 2 ** 20)} MiB`;
  const message = `A snapshot of etcd needs ${mib(needed)} in ${SNAPSHOTS_FOLDER}, and ${mib(free)} are free`;
  return [
    free < needed
      ? fail('Disk', message, 'Free some space there. kubeadm leaves old copies of etcd in /etc/kubernetes/tmp.')
      : pass('Disk', message),
  ];
}
