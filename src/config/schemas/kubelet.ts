import * as z from 'zod/mini';
import { type FieldType, KUBELET_FIELDS } from '../../kubelet/fields.ts';
import type { Fields } from '../../support/data.ts';
import { quoted } from '../../support/text.ts';
import { BadValue, readCriSocket, readLine, readResolvConf } from '../values.ts';
import {
  boolean,
  choiceOrEmpty,
  dropNulls,
  duration,
  integer,
  list,
  listUnlessEmpty,
  map,
  mapping,
  text,
  unlessEmpty,
} from './basics.ts';

const BY_TYPE: Record<FieldType, z.ZodMiniType> = {
  string: text(),
  duration,
  integer: integer(),
  number: text((value) => {
    if (value.trim() !== '' && Number.isFinite(Number(value))) return Number(value);
    throw new BadValue(`expected a number; found ${quoted(value)}`);
  }),
  boolean,
  strings: list(text()),
  stringMap: map(text()),
  booleanMap: map(boolean),
  other: z.unknown(),
};

// Where kubeadm has a default, an empty value asks for it.
const byName = (): Record<string, z.ZodMiniType> => ({
  cgroupDriver: choiceOrEmpty('systemd', 'cgroupfs'),
  clusterDNS: listUnlessEmpty(text()),
  clusterDomain: unlessEmpty(readLine),
  healthzBindAddress: unlessEmpty(readLine),
  staticPodPath: unlessEmpty(readLine),
  containerRuntimeEndpoint: unlessEmpty(readCriSocket),
  resolvConf: text(readResolvConf),
  authentication: mapping({
    anonymous: mapping({ enabled: boolean }),
    webhook: mapping({ enabled: boolean, cacheTTL: duration }),
    x509: mapping({ clientCAFile: unlessEmpty(readLine) }),
  }),
  authorization: mapping({
    mode: choiceOrEmpty('Webhook', 'AlwaysAllow'),
    webhook: mapping({ cacheAuthorizedTTL: duration, cacheUnauthorizedTTL: duration }),
  }),
});

function shape(): Record<string, z.ZodMiniType> {
  const special = byName();
  return Object.fromEntries(
    [...KUBELET_FIELDS].map(([name, type]) => [name, z.optional(special[name] ?? BY_TYPE[type])]),
  );
}

// Building a schema takes milliseconds, and most runs have no use for this one.
export const kubeletConfiguration: z.ZodMiniType<Fields> = z.lazy(() =>
  z.pipe(
    z.transform((value) => dropNulls(value)),
    z.looseObject(shape()),
  ),
);
