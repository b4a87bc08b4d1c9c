import { createNodeKey } from '../pki/keys.ts';
import { prepareTls } from '../kube/https.ts';
import { parseConfig } from '../config/config.ts';
import { issue } from '../pki/cluster-pki.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import type { Context } from '../engine/run.ts';
import { silentReporter } from '../support/reporter.ts';
import { join } from '../join/join.ts';

const DRY_RUN = 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\ndryRun: true\n';

/** Those of a join that one which only writes files has no use for. */
const KINDS =
  'folder contents kernel-module sysctl service unit-reload certificate node-certificate heartbeat node node-ready';

/**
 * Does once what is slow the first time in a process: loading code, and setting up OpenSSL. It changes nothing, contacts
 * no cluster, and keeps no fact of the host. It gives way when the signal aborts, or `change` resolves.
 */
export async function warmUp(context: Context & { signal: AbortSignal }, change: Promise<void>): Promise<void> {
  let hasChanged = false;
  void change.then(() => (hasChanged = true));
  const steps = [
    () => join(parseConfig('join', DRY_RUN), { ...context, reporter: silentReporter }, { configureOnly: true }),
    () => Promise.all(KINDS.split(' ').map((name) => RESOURCE_KINDS.load(name))),
    async () => {
      const { key } = await createNodeKey('warm-up');
      await prepareTls(await issue({ commonName: 'warm-up', altNames: ['warm-up'], usages: ['server'] }, key, 0));
    },
  ];
  // What is wrong with the host is for the join to say.
  for (const step of steps) if (!hasChanged && !context.signal.aborted) await step().catch(() => {});
}
