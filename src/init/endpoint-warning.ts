import type { Run } from '../engine/run.ts';
import { probeEndpoint } from '../node/probes/cluster.probe.ts';
import { PROBE_WAIT_MS, diagnose } from '../health/diagnose.ts';
import { readSubject } from '../health/subject.observe.ts';

/** A control plane comes up without its shared endpoint, but no node could join it. */
export async function warnOfEndpoint(run: Run): Promise<void> {
  const [found] = await diagnose(run, await readSubject(run.host.target), { endpoint: probeEndpoint }, PROBE_WAIT_MS);
  if (found?.outcome !== 'fail') return;
  run.reporter.warn(
    `${found.observed}. A load balancer may need some seconds to notice this API server; 'nodeboot status' looks again.`,
  );
}
