// `rollout --hardened`. Each of its three parts is planned from the cluster as it is, so the same command goes on after a stop.
import { type Config, configOfLayers } from '../config/config.ts';
import type { Layer } from '../config/layers.ts';
import { commandMode } from '../config/mode.ts';
import { type Action, perform } from '../engine/actions.ts';
import type { Confirm } from '../engine/confirm.ts';
import type { Run } from '../engine/run.ts';
import { type Cluster, argOf } from '../manifests/cluster.ts';
import { ENCRYPTION_FLAG } from '../manifests/encryption.ts';
import { KUBELET_CA_FLAG, encryptionPath, kubeletCaArg, requestsServing } from '../manifests/hardening.ts';
import { NodebootError } from '../support/errors.ts';
import { retry } from '../support/waiting.ts';
import { clusterAfter, kubeletAfter } from '../upgrade/settings-change.ts';
import { announcementOf } from './node-labels.ts';
import { planOfConfig, withPlanner } from './plan/checked-plan.ts';
import { requestOf, specOf } from './plan/options.ts';
import type { RolloutResult } from './result.ts';
import { readRotation } from './rotation/record.ts';
import { rotateKey } from './rotation/rotate.ts';
import { newCertificateKey } from './rotation/steps.ts';
import { type RolloutOptions, startRollouts } from './start.ts';

const QUESTION = 'Roll this out, then encrypt the Secrets, and then have the API servers check the kubelets?';

export async function harden(run: Run, config: Config, given: RolloutOptions): Promise<RolloutResult> {
  if (specOf(config).selector)
    throw new NodebootError('USAGE', 'Hardening is for the whole cluster', 'Leave --selector out.');
  let answer: Promise<boolean> | undefined;
  const confirm: Confirm | undefined = given.confirm && (() => (answer ??= given.confirm!(QUESTION)));
  const options = { ...given, confirm };

  const { first, encrypts, checking } = await withPlanner(run, config, options.kubeconfig, async (planner, state) => {
    const { previous, stored, all } = state;
    const ofChecks = checkingConfig(config, stored.cluster);
    const isPastSettings =
      previous?.phase === 'running' &&
      (previous.task?.rotate?.what === 'encryption-key' || previous.request === requestOf(ofChecks));
    const plan = isPastSettings ? undefined : await planOfConfig(planner, state);
    const { change = {} } = plan?.rollout ?? {};
    const next = clusterAfter(change, stored.cluster);
    const rotation = await retry(planner, () => readRotation(planner.api, planner.signal));
    const getsConfig =
      !argOf(stored.cluster.apiServer, ENCRYPTION_FLAG) &&
      argOf(next.apiServer, ENCRYPTION_FLAG) === encryptionPath(next);
    const checks =
      !argOf(next.apiServer, KUBELET_CA_FLAG) &&
      requestsServing(kubeletAfter(change, { shared: stored.kubelet }).shared);
    return {
      first: plan,
      encrypts: getsConfig || !!rotation?.isFirstKey || all.some((node) => announcementOf(node)?.isPlain),
      checking: (checks || (isPastSettings && !previous.task)) && ofChecks,
    };
  });

  if (first) await startRollouts(run, config, options, { plans: [first], question: QUESTION });
  const { maxUnavailable, ignorePreflightErrors } = specOf(config);
  async function encrypt(): Promise<void> {
    const spec = { key: 'encryption-key', maxUnavailable, ignorePreflightErrors } as const;
    const { certificateKeyFile } = await rotateKey(run, config, spec, options);
    if (certificateKeyFile) run.reporter.warn(newCertificateKey(certificateKeyFile), 'MANUAL_STEP');
  }
  async function check(own: Config): Promise<void> {
    const plan = await withPlanner(run, own, options.kubeconfig, planOfConfig);
    await startRollouts(run, own, options, { plans: [plan], question: QUESTION });
  }
  await perform(run, commandMode(config, 'rollout'), [
    ...(encrypts ? [part('encrypt', 'secrets', encrypt)] : []),
    ...(checking ? [part('check', 'kubelets', () => check(checking))] : []),
  ]);
  return { nodes: [], ...run.result };
}

/** It lists its own changes as it makes them. */
const part = (action: string, target: string, work: () => Promise<void>): Action => ({
  action,
  target,
  steps: [{ action, target }],
  perform: work,
});

/** The config of the last part. It has the pace of the given one. */
function checkingConfig({ command, documents }: Config, cluster: Cluster): Config {
  const {
    timeout,
    assumeYes,
    rollout: { maxUnavailable, ignorePreflightErrors } = {},
  } = documents.NodebootConfiguration ?? {};
  const layer = (kind: Layer['kind'], data: Layer['data']): Layer => ({
    kind,
    data,
    isOption: true,
    locate: () => '--hardened',
  });
  return configOfLayers(command, [
    layer('ClusterConfiguration', { apiServer: { extraArgs: [kubeletCaArg(cluster)] } }),
    layer('NodebootConfiguration', { timeout, assumeYes, rollout: { maxUnavailable, ignorePreflightErrors } }),
  ]);
}
