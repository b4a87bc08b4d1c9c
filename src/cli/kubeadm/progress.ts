import type { Context } from '../../engine/run.ts';
import type { Invocation } from '../invocation.ts';

/** For each phase of init and join: kubeadm's tag for it, which installers follow, and what it is about. */
const LINES: Record<string, string> = {
  preflight: '[preflight] Images',
  certs: '[certs] Certificates and keys',
  kubeconfig: '[kubeconfig] Kubeconfig files',
  etcd: '[etcd] The static pod of etcd',
  'control-plane': '[control-plane] The static pods of the control plane',
  'kubelet-start': "[kubelet-start] The kubelet's files and service",
  'wait-control-plane': '[wait-control-plane] The health of the control plane',
  'upload-config': "[upload-config] The cluster's settings",
  'upload-certs': '[upload-certs] The certificates that control planes share',
  'mark-control-plane': "[mark-control-plane] The Node's labels and taints",
  'bootstrap-token': '[bootstrap-token] Tokens, cluster-info and the rules that let nodes join',
  addon: '[addons] Add-ons',
  'control-plane-prepare': '[control-plane] The certificates and static pods of this control plane',
  'check-etcd': "[check-etcd] The cluster's etcd",
  'control-plane-join': "[etcd] This node's place in the control plane",
};

/** A context that prints a line as each phase begins. */
export function reportPhases(context: Context, stdout: Invocation['stdout']): Context {
  const waiting = new Map(Object.entries(LINES));
  const phase = (name: string): void => {
    const [group = ''] = name.split('/');
    if (waiting.has(group)) stdout.write(`${waiting.get(group)}\n`);
    waiting.delete(group);
  };
  return { ...context, reporter: { ...context.reporter, phase } };
}
