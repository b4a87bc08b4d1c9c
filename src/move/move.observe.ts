// A control plane that has lost its address, and why it may not be safe to move.
import { askAny } from '../cluster/admin-api.ts';
import { isApiServer } from '../control-plane/shared-endpoint.observe.ts';
import { type Run, clientOf } from '../engine/run.ts';
import { etcdClients } from '../etcd/client.ts';
import { askStatus } from '../etcd/maintenance.observe.ts';
import { clientUrlsOf, listAgreedMembers } from '../etcd/members.ts';
import { refuseRemovedMember } from '../etcd/removal.observe.ts';
import { readStoredMembers } from '../etcd/stored-members.observe.ts';
import { enforce } from '../health/preflight.ts';
import { readSubject } from '../health/subject.observe.ts';
import { hasAddress } from '../host/addresses.ts';
import { DEFAULT_API_PORT } from '../manifests/cluster.ts';
import { dataDirOfPod, endpointOfPod } from '../manifests/read-pod.ts';
import { readRunningNode } from '../node/running-node.observe.ts';
import { readPair } from '../pki/cluster-pki.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { useAdminAt } from '../state/admin.ts';
import { familyOf, hostOf, isLoopback, joinHostPort } from '../support/address.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, fatal } from '../support/findings.ts';
import { type ObservedMove, movedPaths } from './move.render.ts';
import type { MoveRecord } from './record.ts';

export async function observeMove(run: Run, move: MoveRecord): Promise<ObservedMove> {
  const { target } = run.host;
  const subject = await readSubject(target);
  const { pods, certificatesDir, nodeName = '' } = subject;
  const node = await readRunningNode(run, subject, certificatesDir);
  if (!node) throw new NodebootError('SERVICE_ERROR', 'No init system is running', 'Run this on the node itself.');
  const { port = DEFAULT_API_PORT } = endpointOfPod(pods['kube-apiserver']);
  const server = `https://${joinHostPort(move.to, port)}`;
  run.result.nodeName = nodeName;
  enforce(checkNewAddress(run, move), run.reporter);
  await useAdminAt(run, server);

  const [members] = await Promise.all([
    askOtherMembers(run, move, dataDirOfPod(pods.etcd), certificatesDir),
    refuseRemovedMember(run),
    refuseCopy(run, move, { nodeName, port, certificatesDir }),
  ]);
  const texts = new Map<string, string>();
  for (const path of movedPaths(certificatesDir)) {
    const text = await target.read(path);
    if (text !== undefined) texts.set(path, text);
  }
  return { move, subject, node, server, texts, members };
}

function checkNewAddress({ host }: Run, { from: [from = ''], to }: MoveRecord): Finding[] {
  const refuse = (message: string): Finding[] => [
    fatal('AdvertiseAddress', message, 'Fix --apiserver-advertise-address.'),
  ];
  if (!hasAddress(host.system, to) || isLoopback(to))
    return refuse(`${to} is not an address at which others can reach this host`);
  return familyOf(to) === familyOf(from) ? [] : refuse(`A control plane at ${from} cannot move to the other IP family`);
}

/** The client URLs of the other members of etcd, if those have their quorum. */
async function askOtherMembers(
  run: Run,
  { from, to }: MoveRecord,
  dataDir: string | undefined,
  pki: string,
): Promise<string[]> {
  const isOther = (url: string): boolean => URL.canParse(url) && ![...from, to].includes(hostOf(url));
  const stored = new Set((await readStoredMembers(run, dataDir))?.flatMap(clientUrlsOf).filter(isOther));
  const asked =
    stored.size > 0 ? await askAny(run, await etcdClients(run, [...stored], pki), listAgreedMembers) : undefined;
  return asked?.answer.flatMap(clientUrlsOf).filter(isOther) ?? [];
}

type Names = { nodeName: string; port: number; certificatesDir: string };

/** A machine that was made from a control plane's disk would take that member's place from under it. */
async function refuseCopy(run: Run, { from }: MoveRecord, { nodeName, port, certificatesDir }: Names): Promise<void> {
  const { target, system } = run.host;
  const [ca, etcdCa] = await Promise.all(
    ['ca', 'etcd/ca'].map((name) => target.read(`${certificatesDir}/${name}.crt`)),
  );
  const pair = await readPair(`${certificatesDir}/apiserver-etcd-client`, target);
  for (const address of from.filter((other) => !hasAddress(system, other))) {
    // Only this control plane's certificates have its name.
    const at = (own: number): Access => ({
      server: `https://${joinHostPort(address, own)}`,
      serverName: nodeName,
      direct: true,
    });
    const etcd = etcdCa ? [clientOf(run, { ...at(2379), ca: etcdCa, ...pair, isEtcd: true })] : [];
    const answers = await Promise.all([isApiServer(run, { ...at(port), ca }), askAny(run, etcd, askStatus)]);
    if (!answers.some(Boolean)) continue;
    throw new NodebootError(
      'ETCD_MEMBER_EXISTS',
      `The control plane ${nodeName} still answers at ${address}, so this host is a copy of it`,
      'To put this copy in its place, shut that machine down for good first. Nothing was changed.',
    );
  }
}
