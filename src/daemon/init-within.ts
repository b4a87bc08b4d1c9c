import type { Documents } from '../config/kinds.ts';
import { startOf } from '../pki/cluster-pki.ts';
import { parseCertificates } from '../pki/inspect.ts';
import { parseDuration } from '../support/duration.ts';

const DEFAULT = '168h';

/** After this time, a machine that could join in place of its init takes itself for a replacement. */
export function endOfInit({ NodebootConfiguration: own }: Documents, ca: string): number {
  const [certificate] = parseCertificates(ca);
  return certificate ? startOf(certificate) + (parseDuration(own?.initWithin ?? DEFAULT) || Infinity) : Infinity;
}
