import { readCertificateKey, readTime, readTokenGroup } from '../cluster-values.ts';
import { BadValue, readToken } from '../values.ts';
import { choice, duration, lazyMapping, list, listUnlessEmpty, mapping, refine, text, unlessEmpty } from './basics.ts';
import { apiEndpoint, workflowFields } from './node-registration.ts';

const bootstrapToken = () =>
  refine(
    mapping({
      token: unlessEmpty(readToken),
      description: text(),
      ttl: duration,
      expires: text(readTime),
      usages: listUnlessEmpty(choice('signing', 'authentication')),
      groups: listUnlessEmpty(text(readTokenGroup)),
    }),
    (token) => {
      if (token.ttl && token.expires) throw new BadValue('expected ttl or expires, not both');
      return token;
    },
  );

export const initConfiguration = lazyMapping(() => ({
  ...workflowFields,
  localAPIEndpoint: apiEndpoint,
  bootstrapTokens: list(bootstrapToken()),
  certificateKey: unlessEmpty(readCertificateKey),
}));
