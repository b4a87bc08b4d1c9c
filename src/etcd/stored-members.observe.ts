import { resolve } from 'node:path';
import type { Run } from '../engine/run.ts';
import { parseJson } from '../support/data.ts';
import type { EtcdMember } from './members.ts';

/** etcd's database holds each member as JSON, and perhaps some that have left. Undefined if it cannot be read. */
export async function readStoredMembers({ host }: Run, dataDir?: string): Promise<EtcdMember[] | undefined> {
  const pattern = '\\{"id":[0-9]+,"peerURLs":[^}]*\\}';
  const path = `${dataDir}/member/snap/db`;
  if (!dataDir || !(await host.target.stat(path))) return [];
  const { exitCode = 2, stdout } = await host.exec.run('grep', ['-aoE', pattern, path], { timeoutMs: 120_000 });
  return exitCode > 1 ? undefined : stdout.split('\n').flatMap((line) => (parseJson(line) as EtcdMember) ?? []);
}

/** Whether etcd's data has this text in it. Undefined if it cannot be searched. */
export async function searchData({ host }: Run, dataDir: string, text: string): Promise<boolean | undefined> {
  const folder = resolve(host.target.root, `.${dataDir}/member`);
  const { exitCode = 2 } = await host.exec.run('grep', ['-rqsF', text, folder], { timeoutMs: 120_000 });
  return exitCode > 1 ? undefined : exitCode === 0;
}

/** An API server makes its namespaces as soon as it serves. */
export const mayHoldObjects = async (run: Run, dataDir: string): Promise<boolean> =>
  (await searchData(run, dataDir, '/namespaces/kube-system')) !== false;
