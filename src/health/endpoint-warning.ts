import type { Run } from '../run/run.ts';
import { probeEndpoint } from './cluster.ts';
import { PATIENCE_MS, diagnose } from './diagnose.ts';
import { readSubject } from './subject.ts';

/** A control plane comes up without its shared endpoint, but no node could join it. */
export async function warnOfEndpoint(run: Run): Promise<void> {
  const [found] = await diagnose(run, await readSubject(run.host.target), { endpoint: probeEndpoint }, PATIENCE_MS);
  if (found?.outcome !== 'fail') return;
  run.reporter.warn(
    `${found.observed}. A load balancer may need some seconds to notice this API server; 'nodeboot status' looks again.`,
  );
}
