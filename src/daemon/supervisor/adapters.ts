import type { Files } from '../../host/files.ts';
import type { Connect } from '../../kube/api.ts';

/** The real files and API clients, which a daemon that waits for its config has no use for. */
export async function loadAdapters(): Promise<{ files: Files; connect: Connect }> {
  const { createFiles } = await import('../../host/files.ts');
  const { networkAdapters } = await import('../../cli/network.ts');
  const { readSystemCas } = await import('../../net/system-cas.ts');
  const files = createFiles();
  return { files, connect: networkAdapters(process.env, () => readSystemCas(files, process.env)).connect };
}
