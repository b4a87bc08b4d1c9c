import { askRuntime } from '../../detect/runtime.ts';
import { CriError, type Cri } from '../../host/cri/cri.ts';
import { sleep } from '../../support/waiting.ts';
import { recallNode } from '../node/past.ts';
import type { Run } from '../run.ts';
import type { ResetSpec, Step } from './step.ts';

const ATTEMPTS = 5;

/** A runtime that is down is only a warning: a broken host is the usual reason for a reset. */
export async function sandboxSteps({ host, reporter, signal }: Run, spec: ResetSpec): Promise<Step[]> {
  if (host.target.root !== '/') return [];
  const known = spec.criSocket ?? (await recallNode(host.target).catch(() => undefined))?.criSocket;
  const given = { criSocket: known ? { value: known, source: 'given' } : undefined };
  const { facts, findings } = await askRuntime(host, given);

  const withCri = async <T>(what: string, call: (cri: Cri) => Promise<T>): Promise<T | false> => {
    for (let attempt = 1; ; attempt++) {
      const cri = await host.cri(facts.criSocket.value);
      try {
        return await call(cri);
      } catch (error) {
        if (!(error instanceof CriError)) throw error;
        if (attempt === ATTEMPTS) reporter.warn(`Cannot ${what}: ${error.message}`);
        if (attempt === ATTEMPTS) return false;
      } finally {
        cri.close();
      }
      await sleep(200, signal);
    }
  };

  const failure = findings.find(({ check, outcome }) => check === 'CRI' && outcome === 'fail');
  if (failure) reporter.warn(`No pods were stopped: ${failure.message}. ${failure.hint}`);
  const sandboxes = (!failure && (await withCri('list the pods', (cri) => cri.listSandboxes()))) || [];
  return sandboxes.map(({ id, name, namespace }) => ({
    action: 'remove-sandbox',
    target: `${namespace}/${name}`,
    perform: () => withCri(`remove the pod ${namespace}/${name}`, (cri) => cri.removeSandbox(id)),
  }));
}
