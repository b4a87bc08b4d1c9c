import type { Run } from '../engine/run.ts';
import { diagnose } from '../health/diagnose.ts';
import { readSubject } from '../health/subject.observe.ts';
import { PROBES } from '../registry/probes.ts';

/** A control plane comes up without its shared endpoint, but no node could join it. */
export async function warnOfEndpoint(run: Run): Promise<void> {
  const rows = PROBES.filter(({ name }) => name === 'endpoint');
  const [found] = await diagnose(run, await readSubject(run.host.target), rows);
  if (found?.outcome !== 'fail') return;
  run.reporter.warn(
    `${found.observed}. A load balancer may need some seconds to notice this API server; 'nodeboot status' looks again.`,
    'NETWORK',
  );
}
