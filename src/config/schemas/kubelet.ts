import * as z from 'zod/mini';
import type { Fields } from '../../support/data.ts';
import { type FieldType, KUBELET_FIELDS } from '../../kubelet/fields.ts';
import { quoted } from '../problems.ts';
import { BadValue, readCriSocket, readResolvConf } from '../values.ts';
import {
  boolean,
  choice,
  dropNulls,
  duration,
  integer,
  list,
  map,
  mapping,
  nearest,
  refine,
  text,
  unknownKey,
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

const byName = (): Record<string, z.ZodMiniType> => ({
  cgroupDriver: choice('systemd', 'cgroupfs'),
  containerRuntimeEndpoint: unlessEmpty(readCriSocket),
  resolvConf: text(readResolvConf),
  authentication: mapping({
    anonymous: mapping({ enabled: boolean }),
    webhook: mapping({ enabled: boolean, cacheTTL: duration }),
    x509: mapping({ clientCAFile: text() }),
  }),
  authorization: mapping({
    mode: choice('Webhook', 'AlwaysAllow'),
    webhook: mapping({ cacheAuthorizedTTL: duration, cacheUnauthorizedTTL: duration }),
  }),
});

function shape(): Record<string, z.ZodMiniType> {
  const special = byName();
  return Object.fromEntries(
    [...KUBELET_FIELDS].map(([name, type]) => [name, z.optional(special[name] ?? BY_TYPE[type])]),
  );
}

// A key close to a known one is a slip. Any other may belong to a newer kubelet, and is for that kubelet to judge.
const spelling = z.check<Fields>(({ value, issues }) => {
  const known = [...KUBELET_FIELDS.keys()];
  for (const key of Object.keys(value).filter((name) => !KUBELET_FIELDS.has(name))) {
    if (nearest(key, known).distance > 3) continue;
    issues.push({ code: 'custom', path: [key], message: unknownKey(key, known), input: value });
  }
});

// Building a schema takes milliseconds, and most runs have no use for this one.
export const kubeletConfiguration: z.ZodMiniType<Fields> = z.lazy(() =>
  z.pipe(z.transform(dropNulls), z.looseObject(shape()).check(spelling)),
);

export const kubeProxyConfiguration: z.ZodMiniType<Fields> = refine(
  map(z.unknown()),
  (fields) => dropNulls(fields) as Fields,
);
