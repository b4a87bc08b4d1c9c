// `nodeboot balancer`. Once it listens, no failure ends it: the node depends on it more than on any of its files.
import { once } from 'node:events';
import type { Files } from '../host/files.ts';
import type { Connect } from '../kube/api.ts';
import { isUsable, readIdentity } from '../state/identity.ts';
import { BALANCER_HOST } from '../support/balancer-address.ts';
import { NodebootError, errnoOf, messageOf } from '../support/errors.ts';
import * as paths from '../support/paths.ts';
import { sleep } from '../support/waiting.ts';
import { createListener } from './listener.ts';
import { TICK_MS, createPool } from './pool.ts';
import {
  type BalancerRecord,
  type BalancerReport,
  type KnownServers,
  readBalancerRecord,
  readKnownServers,
  recordText,
  withListed,
} from './record.ts';
import { createServerClients } from './servers.observe.ts';

export interface BalancerHost {
  files: Files;
  connect: Connect;
  port: number;
  pid: number;
  signatureOf(path: string): string;
  log(line: string): void;
  onListening(): void;
}

const LEARN_EVERY_MS = 10_000;
const INPUTS = [paths.BALANCER_FILE, paths.KUBELET_KUBECONFIG, paths.KUBELET_CLIENT_PEM];

/** Serves until the signal aborts. */
export async function serveBalancer(host: BalancerHost, signal: AbortSignal): Promise<void> {
  const { files, port, pid } = host;
  const clients = createServerClients(host.connect);
  const pool = createPool({ check: (...asked) => clients.check(...asked), log: (line) => host.log(line) });
  let record: BalancerRecord = { seeds: [] };
  let known: KnownServers = { listed: [], former: [] };
  const retarget = (): void =>
    pool.setTargets({ own: record.own, listed: known.listed, spare: [...known.former, ...record.seeds] });

  let signature = '';
  let learnAt = Infinity;
  async function reload(): Promise<void> {
    const now = INPUTS.map((path) => host.signatureOf(path)).join();
    if (now === signature) return;
    [record, known] = await Promise.all([readBalancerRecord(files), readKnownServers(files)]);
    retarget();
    const identity = await readIdentity(files, undefined);
    clients.setIdentity(identity);
    [signature, learnAt] = [now, isUsable(identity) ? 0 : Infinity];
  }

  async function learn(): Promise<void> {
    const [best] = pool.candidates();
    if (performance.now() < learnAt || !pool.report().some(({ url, state }) => url === best && state === 'ready'))
      return;
    // A node that has just joined knows one server, and soon asks again if that gives no list.
    learnAt = performance.now() + (known.listed.length > 0 ? LEARN_EVERY_MS : 1000);
    known = withListed(known, await clients.list(best!));
    retarget();
    const text = recordText(known);
    if (text !== (await files.read(paths.API_SERVERS_FILE))) await files.write(paths.API_SERVERS_FILE, text, 0o600);
  }

  let reported = '';
  async function report(): Promise<void> {
    const text = JSON.stringify({ pid, servers: pool.report() } satisfies BalancerReport);
    if (text === reported && host.signatureOf(paths.BALANCER_REPORT_FILE)) return;
    await files.makeFolder(paths.RUN_FOLDER, 0o755);
    await files.write(paths.BALANCER_REPORT_FILE, text, 0o644, { sync: false });
    reported = text;
  }

  await reload().catch((error: unknown) => host.log(messageOf(error)));
  const listener = createListener(pool);
  await once(listener.listen({ host: BALANCER_HOST, port }), 'listening').catch((error: unknown) => {
    const message = `The balancer cannot listen on ${BALANCER_HOST}:${port}: ${errnoOf(error)}`;
    throw new NodebootError('SERVICE_ERROR', message, `See what has the port: 'ss -ltnp sport = ${port}'.`);
  });
  listener.on('error', (error) => host.log(error.message));
  host.onListening();

  // A slow disk or server holds up only its own task.
  async function repeat(task: () => Promise<void> | void): Promise<void> {
    for (let last = ''; !signal.aborted; await sleep(TICK_MS, signal).catch(() => {})) {
      try {
        await task();
      } catch (error) {
        if (messageOf(error) !== last) host.log((last = messageOf(error)));
      }
    }
  }
  await Promise.all([() => pool.tick(), reload, learn, report].map(repeat));
  listener.close();
}
