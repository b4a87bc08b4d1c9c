import { collectFiles } from '../../backup/files.observe.ts';
import { filesBelow } from '../../host/files-below.ts';
import type { Run } from '../../engine/run.ts';
import { NodebootError, allow } from '../../support/errors.ts';
import { BOOTSTRAP_KUBECONFIG, KUBELET_KUBECONFIG, KUBELET_PKI_FOLDER } from '../../support/paths.ts';
import { findSecrets } from '../../support/redaction.ts';
import { silentReporter } from '../../support/reporter.ts';

/** The secrets in files that a bundle never holds, since a log may quote one where nothing shows what it is. */
export async function readKnownSecrets(run: Run, certificatesDir: string): Promise<string[]> {
  const { target } = run.host;
  const unreadable = allow((error) => error instanceof NodebootError);
  const ofControlPlane = await collectFiles({ ...run, reporter: silentReporter }, certificatesDir).catch(unreadable);
  const ofKubelet = (await filesBelow(target, KUBELET_PKI_FOLDER).catch(unreadable)) ?? [];
  const paths = [...ofKubelet, KUBELET_KUBECONFIG, BOOTSTRAP_KUBECONFIG];
  const texts = await Promise.all(paths.map((path) => target.read(path).catch(unreadable)));
  // A file of static tokens has one at the start of each line.
  const tokens = ofControlPlane?.flatMap(({ path, content }) =>
    path.endsWith('.csv') ? (content.match(/^[^,\n]+(?=,)/gm) ?? []) : [],
  );
  const proxies = Object.entries(run.env).flatMap(([name, value]) =>
    /_proxy$|token$/i.test(name) ? `${name}=${value}` : [],
  );
  const all = [...(ofControlPlane ?? []).map(({ content }) => content), ...texts, ...proxies];
  return [...all.flatMap((text) => findSecrets(text ?? '')), ...(tokens ?? [])];
}
