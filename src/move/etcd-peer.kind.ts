import type { Kind, Resource } from '../engine/resource.ts';
import { openEtcd } from '../etcd/client.ts';
import { certificatesDirOfEtcd, flagOfPod } from '../manifests/read-pod.ts';
import type { Fields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { withDeadline } from '../support/waiting.ts';

/** etcd's list of members has the peer URLs of this manifest. */
export interface EtcdPeer extends Resource {
  pod: Fields;
  /** The client URLs of the other members, which are asked first. */
  members: string[];
}

const listOf = (pod: Fields, flag: string): string[] => flagOfPod(pod, flag)?.split(',') ?? [];

const QUORUM_WITHIN_MS = 120_000;

export const kind: Kind<EtcdPeer> = {
  scope: 'cluster',
  // The only member cannot be asked until it has moved.
  compare: ({ pod }) =>
    Promise.resolve([{ action: 'update-etcd-member', target: String(listOf(pod, 'initial-advertise-peer-urls')) }]),
  async apply({ pod, members }, changes, step) {
    const etcd = await openEtcd(
      step,
      [...members, ...listOf(pod, 'advertise-client-urls')],
      certificatesDirOfEtcd(pod),
    );
    const reporter = { ...step.reporter, step: (line: string) => step.reporter.debug(line) };
    step.reporter.step('Giving etcd the new address of this member');
    const hasMoved = await withDeadline(step.signal, QUORUM_WITHIN_MS, (signal) =>
      etcd.move(flagOfPod(pod, 'name') ?? '', listOf(pod, 'initial-advertise-peer-urls'), { signal, reporter }),
    ).catch((error: unknown) => {
      if (!(error instanceof NodebootError) || error.exitCode !== 4) throw error;
      const hint =
        "That takes a quorum. Bring the other members back, and run this again. If they are gone, or all have new addresses, run 'nodeboot restore --keep-data' here first.";
      throw new NodebootError(
        'ETCD_UNAVAILABLE',
        `etcd has not taken this member's new address. ${error.message}`,
        hint,
      );
    });
    return hasMoved ? changes : [];
  },
};
