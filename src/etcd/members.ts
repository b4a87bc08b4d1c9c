// The client for etcd's members. It uses the Kubernetes client with the paths of etcd's JSON gateway, and grpc/transport.ts
// turns each request into a gRPC call.
import { type Api, ApiError, hasStatus } from '../kube/api.ts';
import { hostOf } from '../support/address.ts';
import { RetryableError } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { type Waiting, retry } from '../support/waiting.ts';

export interface EtcdMember {
  /** A 64-bit number, in decimal. */
  ID: string;
  /** Absent until the member has started. */
  name?: string;
  peerURLs?: string[];
  clientURLs?: string[];
  isLearner?: boolean;
}

/** An etcd cluster, reached through whichever of its members answers. */
export interface Etcd {
  members(waiting: Waiting): Promise<EtcdMember[]>;
  /** Adds a member that does not vote, unless one has this URL. Gives all members. */
  addLearner(peerUrl: string, waiting: Waiting): Promise<EtcdMember[]>;
  /** Waits until the learner has caught up, and gives it a vote. */
  promote(peerUrl: string, waiting: Waiting): Promise<void>;
  /** Gives the member of this name these URLs. Says whether it had others. */
  move(name: string, peerUrls: string[], waiting: Waiting): Promise<boolean>;
  /** Says whether there was such a member. */
  remove(peerUrl: string, waiting: Waiting): Promise<boolean>;
}

export const memberAt = (members: EtcdMember[], peerUrl = ''): EtcdMember | undefined =>
  members.find(({ peerURLs }) => peerURLs?.includes(peerUrl));

/** A member that has not started has no name, so its address is used. */
export const nameOf = ({ name, peerURLs: [url = ''] = [] }: EtcdMember): string =>
  excerpt(name ?? (URL.canParse(url) ? hostOf(url) : url), 253);

/** etcd 3.5 stores a member as it was added, without its client URL, which is then the usual one. */
export const clientUrlsOf = ({ peerURLs = [], clientURLs }: EtcdMember): string[] =>
  clientURLs ?? peerURLs.map((url) => url.replace(/:2380$/, ':2379'));

async function callMembers(api: Api, verb: string, body: object, signal: AbortSignal): Promise<EtcdMember[]> {
  const reply = await api.call<{ members?: EtcdMember[] }>('POST', `/v3/cluster/member/${verb}`, { body, signal });
  return reply.members ?? [];
}

/** The list that one member has, which it gives even without a quorum. It may be out of date. */
export const listKnownMembers = (member: Api, signal: AbortSignal): Promise<EtcdMember[]> =>
  callMembers(member, 'list', {}, signal);

/** The list that a quorum has agreed on. */
export const listAgreedMembers = (member: Api, signal: AbortSignal): Promise<EtcdMember[]> =>
  callMembers(member, 'list', { linearizable: true }, signal);

/** The value of --initial-cluster for the member at `peerUrl`. */
export const initialClusterOf = (members: EtcdMember[], peerUrl: string, name: string): string =>
  members
    .flatMap(({ ID, name: known, peerURLs = [] }) =>
      peerURLs.map((url) => `${peerURLs.includes(peerUrl) ? name : (known ?? BigInt(ID).toString(16))}=${url}`),
    )
    .join(',');

const UNAVAILABLE_HINT =
  "Check that ports 2379 and 2380 are open between the control planes, and see 'nodeboot status' on one of them for a member that is down.";

export function connectEtcd(endpoints: Api[]): Etcd {
  let current = 0;
  // Each attempt reads the members first, so that a change whose reply was lost is not made twice.
  const change = <T>(waiting: Waiting, work: (members: EtcdMember[], post: Post) => Promise<T>): Promise<T> => {
    const attempt = async (): Promise<T> => {
      const api = endpoints[current % endpoints.length]!;
      const post: Post = (verb, body) => callMembers(api, verb, body, waiting.signal);
      let members: EtcdMember[] | undefined;
      try {
        members = await post('list', { linearizable: true });
        return await work(members, post);
      } catch (error) {
        // etcd refuses a change with 400 or 412 while a learner lags, or another change is under way. A learner
        // refuses even the list that way, and for as long as it is one.
        const isEarly = members !== undefined && hasStatus(error, 400, 412);
        if (!isEarly) current += 1;
        if (!(error instanceof RetryableError || error instanceof ApiError)) throw error;
        const retryAfterMs = error instanceof RetryableError ? error.retryAfterMs : undefined;
        throw new RetryableError('ETCD_UNAVAILABLE', `etcd: ${excerpt(error.message, 700)}`, UNAVAILABLE_HINT, {
          retryAfterMs,
        });
      }
    };
    return retry(waiting, attempt, 100);
  };

  return {
    members: (waiting) => change(waiting, (members) => Promise.resolve(members)),
    addLearner: (peerUrl, waiting) =>
      change(waiting, async (members, post) =>
        memberAt(members, peerUrl) ? members : post('add', { peerURLs: [peerUrl], isLearner: true }),
      ),
    promote: (peerUrl, waiting) =>
      change(waiting, async (members, post) => {
        const member = memberAt(members, peerUrl);
        if (member?.isLearner) await post('promote', { ID: member.ID });
      }),
    move: (name, peerURLs, waiting) =>
      change(waiting, async (members, post) => {
        const member = members.find((other) => other.name === name);
        if (!member || String(member.peerURLs?.toSorted()) === String(peerURLs.toSorted())) return false;
        return (await post('update', { ID: member.ID, peerURLs }), true);
      }),
    async remove(peerUrl, waiting) {
      let found = false;
      await change(waiting, async (members, post) => {
        const member = memberAt(members, peerUrl);
        found ||= member !== undefined;
        if (member) await post('remove', { ID: member.ID });
      });
      return found;
    },
  };
}

type Post = (verb: string, body: object) => Promise<EtcdMember[]>;
