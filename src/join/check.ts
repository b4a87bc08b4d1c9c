import type { Config } from '../config/config.ts';
import { discoverySpecOf } from '../config/discovery-spec.ts';
import { namesControlPlane, plainMode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { checksWithoutCluster } from '../control-plane/configured.observe.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import { detectHost } from '../node/detect/host.observe.ts';
import { NODE_CHECKS } from '../node/preflight/checks.ts';
import { DISK_CHECK } from '../node/preflight/disk.observe.ts';
import { validateKubelet } from '../node/preflight/kubelet-validation.observe.ts';
import { checkHost } from '../node/preflight/preflight.observe.ts';
import { requestNode } from '../node/request.observe.ts';
import { refuseOtherPins } from '../node/trust.observe.ts';
import { type Finding, fail, pass } from '../support/findings.ts';

/** Preflight alone. It contacts no cluster, waits for nothing and changes nothing. */
export function check(config: Config, context: Context): Promise<Result> {
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    const isInit = config.command === 'init' && !config.documents.NodebootConfiguration?.standalone;
    const role = isInit || namesControlPlane(config) ? 'control-plane' : 'worker';
    const request = await requestNode({ ...run, mode: plainMode('check', []) }, config, role);
    const { identity, settings } = request.existing;
    if (identity) await refuseOtherPins(run, identity, discoverySpecOf(config).pins);
    const host = { ...(await detectHost(run, request)), settings };
    const more = role === 'control-plane' ? await checksWithoutCluster(run, request.config, host.facts) : [];
    const { node, findings } = await checkHost(run, request, host, [...NODE_CHECKS, ...more]);
    const user = run.host.system.isRoot()
      ? pass('IsPrivilegedUser', 'Running as root')
      : fail('IsPrivilegedUser', 'nodeboot is not running as root', 'Run it with sudo.');
    run.result.checks = ignoreFailures([user, ...findings.map(strictOnDisk)], request.spec.ignoredChecks);
    enforce(run.result.checks, run.reporter);
    await validateKubelet(run, node);
  });
}

/** A node can join with little room, but would run no pod. */
const strictOnDisk = (finding: Finding): Finding =>
  finding.check === DISK_CHECK && finding.outcome === 'warn' ? { ...finding, outcome: 'fail' } : finding;
