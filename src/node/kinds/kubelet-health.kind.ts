import type { Kind, Resource } from '../../engine/resource.ts';
import { sleep } from '../../support/waiting.ts';
import { proveKubelet } from '../kubelet-process.observe.ts';

/** Proof that needs no API server: a kubelet that was started has opened its health port, and is still there later. */
export interface KubeletHealth extends Resource {
  /** Zero for none. */
  port: number;
  staysMs: number;
}

export const kind: Kind<KubeletHealth> = {
  scope: 'host',
  verify: ({ port, staysMs }, step) =>
    proveKubelet(step, async () => {
      const listener = new RegExp(`:${port.toString(16).padStart(4, '0')} \\S+ 0A `, 'i');
      const tables = (): Promise<unknown[]> =>
        Promise.all(['tcp', 'tcp6'].map((name) => step.host.files.read(`/proc/net/${name}`)));
      while (port > 0 && !listener.test((await tables()).join())) await sleep(50, step.signal);
      await sleep(staysMs, step.signal);
    }),
};
