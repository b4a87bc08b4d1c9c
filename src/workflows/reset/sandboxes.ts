import { detectRunningRuntime } from '../../detect/runtime.ts';
import { CriError, type Cri } from '../../host/cri/cri.ts';
import { insistOnRuntime } from '../node/insist.ts';
import { recallNode } from '../node/past.ts';
import type { Run } from '../run.ts';
import type { ResetSpec, Step } from './step.ts';

const PATIENCE_MS = 10_000;

/** A runtime that is down is only a warning: a broken host is the usual reason for a reset. */
export async function sandboxSteps({ host, reporter, signal }: Run, spec: ResetSpec): Promise<Step[]> {
  if (host.target.root !== '/') return [];
  const known = spec.criSocket ?? (await recallNode(host.target).catch(() => undefined))?.criSocket;
  const given = { criSocket: known ? { value: known, source: 'given' } : undefined };
  const { facts, findings } = await detectRunningRuntime(host, given);

  const insist = insistOnRuntime(host, facts.criSocket.value, PATIENCE_MS, signal);
  const withCri = <T>(what: string, call: (cri: Cri) => Promise<T>): Promise<T | false> =>
    insist(call).catch((error: unknown) => {
      if (!(error instanceof CriError)) throw error;
      reporter.warn(`Cannot ${what}: ${error.message}`);
      return false;
    });

  const failure = findings.find(({ check, outcome }) => check === 'CRI' && outcome === 'fail');
  if (failure) reporter.warn(`No pods were stopped: ${failure.message}. ${failure.hint}`);
  const sandboxes = (!failure && (await withCri('list the pods', (cri) => cri.listSandboxes()))) || [];
  return sandboxes.map(({ id, name, namespace }) => ({
    action: 'remove-sandbox',
    target: `${namespace}/${name}`,
    perform: () => withCri(`remove the pod ${namespace}/${name}`, (cri) => cri.removeSandbox(id)),
  }));
}
