import { type Config, originOf } from '../config/config.ts';
import { NodebootError } from '../support/errors.ts';
import type { Reporter } from '../support/reporter.ts';

/** `location` is a path or a URL. */
export type BundleSource = { location: string; sha256?: string };

/** Where a node's software comes from. */
export interface InstallSpec {
  mirror?: string;
  bundle?: BundleSource;
  /** The versions that the user has named. */
  named: Partial<Record<'containerd' | 'runc' | 'cni', string>>;
  /** All other software is left as it is. */
  only?: 'containerd';
}

export function installSpecOf({ documents }: Config): InstallSpec {
  const { mirror, bundle, bundleSha256, ...own } = documents.NodebootConfiguration ?? {};
  if (bundleSha256 && !bundle)
    throw new NodebootError('USAGE', "A bundle's checksum is given, and no bundle", 'Add --bundle.');
  return {
    mirror,
    bundle: bundle ? { location: bundle, sha256: bundleSha256 } : undefined,
    named: { containerd: own.containerdVersion, runc: own.runcVersion, cni: own.cniVersion },
  };
}

/** For a command that installs only if it is asked to. */
export const wantsInstall = (config: Config): boolean =>
  installSpecOf(config).bundle !== undefined || config.documents.NodebootConfiguration?.install === true;

/** A file may name a mirror for later runs, but an option without --install is a slip. */
export function warnOfUnusedSources(reporter: Reporter, config: Config): void {
  const fields = wantsInstall(config) ? [] : ['mirror', 'containerdVersion', 'runcVersion', 'cniVersion'];
  const unused = fields
    .map((field) => originOf(config, 'NodebootConfiguration', field))
    .filter((origin) => origin.startsWith('--'));
  if (unused.length > 0)
    reporter.warn(`Without --install, nothing is installed: ${unused.join(', ')} is not used.`, 'INPUT_UNUSED');
}
