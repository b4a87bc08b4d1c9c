import type { Config } from '../config/config.ts';
import { discoverySpecOf } from '../config/discovery-spec.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { enforce, ignoreFailures } from '../preflight/preflight.ts';
import { fail, pass } from '../support/findings.ts';
import { refuseOtherPins } from './join/trust.ts';
import { requestNode, surveyHost } from './node/survey.ts';
import { trialKubelet } from './node/trial.ts';
import { judgeNode } from './node/vet.ts';
import { type Context, type Result, runWorkflow } from './run.ts';

/** Preflight alone. It contacts no cluster, waits for nothing and changes nothing. */
export function check(config: Config, context: Context): Promise<Result> {
  return runWorkflow(context, runSpecOf(config).timeoutMs, async (run) => {
    const request = await requestNode(run, config, { role: 'worker', configureOnly: false });
    if (request.past.identity) refuseOtherPins(request.past.identity, discoverySpecOf(config).pins);
    const node = await judgeNode(run, request, await surveyHost(run, request), request.past.settings);
    const user = run.host.system.isRoot()
      ? pass('IsPrivilegedUser', 'Running as root')
      : fail('IsPrivilegedUser', 'nodeboot is not running as root', 'Run it with sudo.');
    run.result.checks = [...ignoreFailures([user], request.spec.ignoredChecks), ...node.findings];
    enforce(run.result.checks, run.reporter);
    await trialKubelet(run, request, node);
  });
}
