// The parts that InitConfiguration and JoinConfiguration share.
import type * as z from 'zod/mini';
import { type Taint, taintProblem } from '../../kubelet/taints.ts';
import { readAddress, readCriSocket, readLine, refuseIf } from '../values.ts';
import {
  boolean,
  choiceOrEmpty,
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

type PullPolicy = 'Always' | 'IfNotPresent' | 'Never';

export const pullFields = (): {
  imagePullPolicy: z.ZodMiniType<PullPolicy | undefined>;
  imagePullSerial: z.ZodMiniType<boolean>;
} => ({
  imagePullPolicy: choiceOrEmpty('Always', 'IfNotPresent', 'Never'),
  imagePullSerial: boolean,
});

const nodeRegistration = lazyMapping(() => ({
  name: unlessEmpty((name) => name),
  criSocket: unlessEmpty(readCriSocket),
  taints: list(taint()),
  kubeletExtraArgs: extraArgs,
  ignorePreflightErrors: list(text()),
  ...pullFields(),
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
