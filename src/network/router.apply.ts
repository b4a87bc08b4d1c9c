// Keeps the kernel's routes in step with the Nodes.
import { isDeepStrictEqual } from 'node:util';
import type { Exec } from '../host/exec.ts';
import { NodebootError } from '../support/errors.ts';
import { addTunnel, changeEntries, removeTunnel } from './kernel.apply.ts';
import { findUnderlay, readKernel } from './kernel.observe.ts';
import { type Peer, createPeers } from './peers.ts';
import type { NetworkRecord } from './record.ts';
import { type Entry, type Underlay, entriesFor, tunnelOf, unreachable, usesTunnel } from './routes.render.ts';

export interface Router {
  /** Notes a Node, or its deletion. Says whether there is work to do. */
  see(name: string, peer: Peer | undefined): boolean;
  seeAll(peers: Peer[]): void;
  /** Makes the changes for the Nodes that it has seen since. With `isFull`, it compares every entry with the kernel's. */
  sync(isFull: boolean): Promise<{ own: Peer; underlay: Underlay; changes: number }>;
  /** Why a Node has no route, by its name. */
  skipped: ReadonlyMap<string, string>;
}

export function createRouter(exec: Exec, nodeName: string, { subnets, podNetwork }: NetworkRecord): Router {
  const peers = createPeers(subnets);
  const changed = new Set<string>();
  const applied = new Map<string, Entry[]>();
  const skipped = new Map<string, string>();
  // Undefined until a full sync has succeeded.
  let known: { underlay: Underlay; hasTunnel: boolean } | undefined;

  function see(name: string, peer: Peer | undefined): boolean {
    for (const other of peers.set(name, peer)) changed.add(other);
    return changed.size > 0;
  }

  function plan(name: string, underlay: Underlay): Entry[] {
    const peer = peers.all.get(name);
    // A new Node gets its range and its address a moment later.
    const isDue = peer && name !== nodeName && peer.ranges.length > 0 && peer.addresses.length > 0;
    const refusal = isDue ? peers.findRefusal(peer) : undefined;
    const entries = isDue && !refusal ? entriesFor(peer, underlay) : undefined;
    if (isDue && !entries) skipped.set(name, refusal ?? `it has no address of the family of ${underlay.address}`);
    else skipped.delete(name);
    if (entries) applied.set(name, entries);
    else applied.delete(name);
    return entries ?? [];
  }

  function requireOwn(): Peer {
    const own = peers.all.get(nodeName);
    if (!own) throw notYet(`The cluster has no Node ${nodeName}`, 'Restart the kubelet, which registers it.');
    if (own.ranges.length === 0)
      throw notYet(
        `The Node ${nodeName} has no podCIDR`,
        "The controller manager gives each Node one. If it runs, the pod subnet may be used up: delete dead machines' Nodes.",
      );
    if (own.addresses.length === 0)
      throw notYet(`The Node ${nodeName} has no InternalIP`, 'The kubelet sets it, or else the cloud controller.');
    const refusal = peers.findRefusal(own);
    if (refusal) throw notYet(`No node routes to this one: ${refusal}`, 'Delete the Node that is wrong.');
    return own;
  }

  async function syncAll(own: Peer): Promise<number> {
    let kernel = await readKernel(exec);
    const underlay = findUnderlay(kernel, own.addresses[0]!, podNetwork === 'builtin');
    if (!underlay)
      throw notYet(`No link of this host has its Node's address, ${own.addresses[0]}`, 'Name one with --node-ip.');
    const names = new Set([...peers.all.keys(), ...applied.keys(), ...skipped.keys()]);
    const wanted = [...subnets.map(unreachable), ...[...names].flatMap((name) => plan(name, underlay))];
    // Its port is open only while some node is to be reached through it.
    const tunnel = wanted.some(usesTunnel) ? tunnelOf(own, underlay) : undefined;
    if (!isDeepStrictEqual(kernel.tunnel, tunnel)) {
      if (kernel.tunnel) await removeTunnel(exec);
      // The direct routes do not depend on it.
      if (tunnel) await addTunnel(exec, tunnel).catch((error: Error) => failAfter(error, kernel.entries, wanted));
      kernel = await readKernel(exec);
    }
    const changes = await changeEntries(exec, kernel.entries, wanted);
    known = { underlay, hasTunnel: !!tunnel };
    return changes;
  }

  async function failAfter(error: Error, present: Entry[], wanted: Entry[]): Promise<never> {
    await changeEntries(exec, present, wanted).catch(() => {});
    throw error;
  }

  async function syncSome(own: Peer, names: string[], state: NonNullable<typeof known>): Promise<number> {
    const present = names.flatMap((name) => applied.get(name) ?? []);
    const wanted = names.flatMap((name) => plan(name, state.underlay));
    if (!state.hasTunnel && wanted.some(usesTunnel)) return syncAll(own);
    const changes = await changeEntries(exec, present, wanted);
    known = state;
    return changes;
  }

  return {
    skipped,
    see,
    seeAll(listed) {
      const names = new Set(listed.map(({ name }) => name));
      for (const name of [...peers.all.keys()]) if (!names.has(name)) see(name, undefined);
      for (const peer of listed) see(peer.name, peer);
    },
    async sync(isFull) {
      const [names, state] = [[...changed], known];
      changed.clear();
      known = undefined;
      const own = requireOwn();
      const changes = await (!state || isFull || names.includes(nodeName) ? syncAll(own) : syncSome(own, names, state));
      return { own, underlay: known!.underlay, changes };
    },
  };
}

const notYet = (message: string, hint: string): NodebootError => new NodebootError('NODE_NOT_READY', message, hint);
