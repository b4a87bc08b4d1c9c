// The parts that InitConfiguration and JoinConfiguration share.
import { type Taint, taintProblem } from '../../kubelet/taints.ts';
import { readAddress, readCriSocket, readLine, refuseIf } from '../values.ts';
import {
  boolean,
  choice,
  duration,
  extraArgs,
  integer,
  lazyMapping,
  list,
  mapping,
  refine,
  text,
  unlessEmpty,
} from './basics.ts';

const taint = () =>
  refine(
    mapping({ key: text(), value: text(), effect: text(), timeAdded: text() }),
    ({ key = '', value, effect = '' }): Taint => {
      refuseIf(taintProblem({ key, value, effect }));
      return { key, ...(value && { value }), effect };
    },
  );

const nodeRegistration = lazyMapping(() => ({
  name: unlessEmpty((name) => name),
  criSocket: unlessEmpty(readCriSocket),
  taints: list(taint()),
  kubeletExtraArgs: extraArgs,
  ignorePreflightErrors: list(text()),
  imagePullPolicy: choice('Always', 'IfNotPresent', 'Never'),
  imagePullSerial: boolean,
}));

export const apiEndpoint = lazyMapping(() => ({
  advertiseAddress: unlessEmpty(readAddress),
  bindPort: integer(0, 65_535),
}));

export const workflowFields = {
  nodeRegistration,
  dryRun: boolean,
  skipPhases: list(text()),
  patches: mapping({ directory: unlessEmpty(readLine) }),
  timeouts: lazyMapping(() => ({
    controlPlaneComponentHealthCheck: duration,
    discovery: duration,
    etcdAPICall: duration,
    kubeletHealthCheck: duration,
    kubernetesAPICall: duration,
    tlsBootstrap: duration,
    upgradeManifests: duration,
  })),
};
