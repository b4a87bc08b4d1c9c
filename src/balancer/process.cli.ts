import { createFiles } from '../host/files.ts';
import { notifySystemd } from '../host/notify.ts';
import { signatureOf } from '../host/signature.ts';
import { connectOverHttps } from '../kube/https.ts';
import { BALANCER_PORT } from '../support/balancer-address.ts';
import { NodebootError } from '../support/errors.ts';
import { API_SERVERS_FILE, BALANCER_FILE } from '../support/paths.ts';
import { serveBalancer } from './serve.apply.ts';

/** The balancer with its real adapters. A signal ends it, as it has nothing to finish. */
export function runBalancer(): Promise<void> {
  if (process.geteuid?.() !== 0 || ![BALANCER_FILE, API_SERVERS_FILE].some((path) => signatureOf(path)))
    throw new NodebootError(
      'USAGE',
      `The balancer runs as root, on a node that has ${BALANCER_FILE}`,
      "On a node of a cluster that has the local balancer, 'nodeboot join' or 'nodeboot init' writes that and starts it.",
    );
  const host = {
    files: createFiles(),
    connect: connectOverHttps({}),
    port: BALANCER_PORT,
    pid: process.pid,
    signatureOf,
    log: (line: string) => void process.stderr.write(`${line}\n`),
    onListening: () => notifySystemd(process.env, 'READY=1'),
  };
  return serveBalancer(host, new AbortController().signal);
}
