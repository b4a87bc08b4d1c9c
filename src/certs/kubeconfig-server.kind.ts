import { planWrite } from '../engine/files.ts';
import type { FileChange, Kind, Resource } from '../engine/resource.ts';
import { replaceServer } from '../pki/kubeconfig.ts';

/** The server of a kubeconfig that exists. Its credentials and all else in it stay. */
export interface KubeconfigServer extends Resource {
  path: string;
  from: string;
  to: string;
}

export const kind: Kind<KubeconfigServer, FileChange> = {
  scope: 'file',
  async compare({ path, from, to }, view) {
    // A file that this run makes anew gets its server from whatever makes it.
    if (view.planned(path) || !(await view.read(path))?.includes(from)) return [];
    const diff = { before: `server: ${from}\n`, after: `server: ${to}\n` };
    return [{ ...(await planWrite(view.host.target, path, 0o600)), diff }];
  },
  apply: async ({ path, from, to }, [change], step) =>
    step.write(change!, replaceServer((await step.host.target.read(path)) ?? '', [from], to)),
};
