import { selectPhases } from '../config/phases.ts';
import type { Files } from '../host/files.ts';
import { certificatesDirOf } from '../manifests/read-pod.ts';
import type { Component } from '../manifests/static-pod.render.ts';
import { type ExistingNode, readExistingNode } from '../state/existing-node.observe.ts';
import { readCommandLine, readOwnSettings } from '../state/kubelet-command.observe.ts';
import { type Pods, readPods } from '../state/pods.observe.ts';
import { type ControlPlaneRecord, readRecord } from '../state/record.ts';

/** A node as its files describe it, whoever made it. */
export interface Subject extends ExistingNode {
  pods: Pods;
  record: ControlPlaneRecord | undefined;
  certificatesDir: string;
  /** False for a component whose phase its init skips. */
  expects: (component: Component) => boolean;
  /** The start of a hint, for what the node's own command puts right. */
  runAgain: string;
}

export async function readSubject(files: Files): Promise<Subject> {
  const [existing, pods, record] = await Promise.all([readExistingNode(files), readPods(files), readRecord(files)]);
  const command = existing.state?.command ?? (existing.role === 'control-plane' ? 'init' : 'join');
  const { inputs } = existing.state ?? {};
  const phases = selectPhases('init', undefined, command === 'init' ? inputs?.InitConfiguration?.skipPhases : []);
  const isKept = inputs?.NodebootConfiguration?.keepKubeletCommand;
  return {
    ...existing,
    // Under an installer, the kubelet may never read the flags and the config that kubeadm's files hold.
    ...(isKept && (await readOwnSettings(files, await readCommandLine(files, [])))),
    pods,
    record,
    certificatesDir: record?.cluster.certificatesDir ?? certificatesDirOf(pods['kube-apiserver']),
    expects: (component) => phases.runs(component.replace('kube-', 'control-plane/')),
    runAgain: `Run this node's 'nodeboot ${command}' command again`,
  };
}
