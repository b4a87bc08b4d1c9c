import { requireOwnData } from './cluster-identity.observe.ts';
import { type Observation, type Probing, ask, failing } from '../health/probe.ts';

/** It gives nothing while the control plane has its own cluster's data. */
export async function probeData(probing: Probing): Promise<Observation[]> {
  const { error } = await ask(probing, requireOwnData, 0.9);
  return error && ['ETCD_DATA_MISSING', 'STATE_UNREADABLE'].includes(error.code)
    ? [failing(error.message, error.hint)]
    : [];
}
