// Decides on the requests that bootstrap tokens make for a node's certificate.
//
// Every control plane does so, with no leader. Each sees the requests in the order in which they were stored, approves
// one only when all earlier ones for its name are decided, and writes a decision only over the version that it has read.
// So two requests for one name are never both approved.
import { EventEmitter, once } from 'node:events';
import { type Decision, decide, describeRequest } from '../certs/decision.apply.ts';
import type { Run } from '../engine/run.ts';
import { type Api, find } from '../kube/api.ts';
import { type Follower, follow } from '../kube/follow.ts';
import { NODE_LEASE_MS, isSilent, watchLease } from '../kube/liveness.observe.ts';
import * as objects from '../kube/objects.ts';
import { BOOTSTRAPPERS } from '../manifests/rbac.render.ts';
import { readRequest } from '../pki/x509.ts';
import { sleep, untilAborted, withAbort } from '../support/waiting.ts';
import { showPresence } from './auto-approval.apply.ts';
import { checkJoinRequest } from './join-requests.ts';

type Csr = objects.CertificateSigningRequest;

export interface Approver {
  /** This control plane's. */
  nodeName: string;
  /** Gives the pattern that a name must match. */
  findPattern(): Promise<string>;
  /** When each request was first seen with its certificate, by uid. It outlasts a round. */
  issuedAt: Map<string | undefined, number>;
}

interface Entry {
  csr: Csr;
  checked?: ReturnType<typeof checkJoinRequest>;
  /** Of a request that is held. */
  held?: { look: ReturnType<typeof watchLease>; until: number; why?: string };
}

const PATH = `${objects.CSRS_PATH}?fieldSelector=${encodeURIComponent(`spec.signerName=${objects.CLIENT_SIGNER}`)}`;
const RECONSIDER_MS = 1000;
const PRESENCE_MS = 15_000;
// A name belongs to whoever has just been given its certificate, for as long as a kubelet may take to register.
const REGISTERS_WITHIN_MS = 60_000;

/** It ends only with a failure, or with the run. */
export function approveJoins(run: Run, api: Api, approver: Approver): Promise<void> {
  const entries = new Map<string | undefined, Entry>();
  const events = new EventEmitter();
  let hasNews = false;
  const wake = (): void => void ((hasNews = true), events.emit('news'));
  const forget = (uid: string | undefined): void => void [entries, approver.issuedAt].map((map) => map.delete(uid));
  const follower: Follower<Csr> = {
    replace(all) {
      const uids = new Set(all.map(uidOf));
      for (const uid of [...entries.keys(), ...approver.issuedAt.keys()]) if (!uids.has(uid)) forget(uid);
      for (const csr of all) follower.update(csr);
    },
    update(csr) {
      // The controller manager approves the nodes' own renewals.
      if (!csr.spec?.groups?.includes(BOOTSTRAPPERS.name as string)) return;
      const uid = uidOf(csr);
      entries.set(uid, { ...entries.get(uid), csr });
      if (csr.status?.certificate && !approver.issuedAt.has(uid)) approver.issuedAt.set(uid, performance.now());
      wake();
    },
    remove: (csr) => forget(uidOf(csr)),
  };
  return withAbort(run.signal, async (signal) => {
    const tick = async (): Promise<never> => {
      for (;;) await sleep(RECONSIDER_MS, signal).then(wake);
    };
    const work = async (): Promise<never> => {
      for (let shownAt = -Infinity; ;) {
        if (!hasNews) await untilAborted(once(events, 'news'), signal);
        hasNews = false;
        await decideAll({ ...run, signal }, api, [...entries.values()], approver);
        if (performance.now() - shownAt < PRESENCE_MS) continue;
        await showPresence(api, approver.nodeName, signal);
        shownAt = performance.now();
      }
    };
    await Promise.race([follow(api, { path: PATH }, follower, signal), tick(), work()]);
  });
}

const uidOf = (csr: Csr): string | undefined => csr.metadata?.uid;
const isOpen = ({ csr }: Entry): boolean => !csr.status?.conditions?.length;
const versionOf = ({ csr }: Entry): number => Number(csr.metadata?.resourceVersion);

async function decideAll(run: Run, api: Api, entries: Entry[], approver: Approver): Promise<void> {
  if (!entries.some(isOpen)) return;
  const isRecent = ({ csr }: Entry): boolean =>
    !csr.status?.conditions?.some(({ type }) => type !== 'Approved') &&
    performance.now() - (approver.issuedAt.get(uidOf(csr)) ?? Infinity) < REGISTERS_WITHIN_MS;
  const byName = new Map<string, Entry[]>();
  let pattern: Promise<string> | undefined;
  for (const entry of entries.filter(isRecent).sort((a, b) => versionOf(a) - versionOf(b))) {
    const pem = Buffer.from(entry.csr.spec?.request ?? '', 'base64').toString();
    entry.checked ??= checkJoinRequest(entry.csr, await readRequest(pem), await (pattern ??= approver.findPattern()));
    const { name, denial } = entry.checked;
    if (name) byName.set(name, [...(byName.get(name) ?? []), entry]);
    else if (isOpen(entry)) await decide(run, api, entry.csr, { denial });
  }

  for (const [name, rivals] of byName) {
    // The last one counts, since a join that was killed or has timed out leaves its request behind.
    const [last, ...earlier] = rivals.filter(isOpen).reverse();
    for (const { csr } of earlier) await decide(run, api, csr, inUse(`a later request asks for the name ${name}`));
    if (!last || earlier.length > 0 || performance.now() < (last.held?.until ?? 0)) continue;
    const held = (last.held ??= { look: watchLease(name), until: 0 });
    const verdict = await judge(run, api, name, held.look, { ...approver, isJustIssued: rivals.length > 1 });
    if (typeof verdict !== 'string') await decide(run, api, last.csr, verdict);
    else if (verdict !== held.why) run.reporter.step(`The request ${describeRequest(last.csr)} waits: ${verdict}`);
    if (typeof verdict === 'string')
      Object.assign(held, { why: verdict, until: performance.now() + RECONSIDER_MS / 2 });
  }
}

const inUse = (denial: string): Decision => ({ denial, reason: objects.NAME_IN_USE });

/** A decision, or why there is none yet. */
async function judge(
  { signal }: Run,
  api: Api,
  name: string,
  look: ReturnType<typeof watchLease>,
  { nodeName, isJustIssued }: Approver & { isJustIssued: boolean },
): Promise<Decision | string> {
  const node = await find<objects.Node>(api, objects.nodePath(name), signal);
  if (name === nodeName || objects.isControlPlane(node))
    return { denial: `${name} is a control plane, which joins with the certificate key` };
  if (node) {
    const { isAlive, ms } = await look(api, signal);
    if (isAlive) return inUse(`${name} is a living node`);
    if (!isSilent(node) && ms < NODE_LEASE_MS) return `${name} may still be alive`;
  }
  return isJustIssued ? `a certificate for ${name} has just been issued` : {};
}
