import { readCertificateKey } from '../cluster-values.ts';
import { readAbsolutePath, readEndpoints, readLine, readPin, readToken } from '../values.ts';
import { boolean, duration, lazyMapping, list, mapping, text, unlessEmpty } from './basics.ts';
import { apiEndpoint, workflowFields } from './node-registration.ts';

export const joinConfiguration = lazyMapping(() => ({
  ...workflowFields,
  caCertPath: unlessEmpty(readAbsolutePath),
  discovery: mapping({
    bootstrapToken: mapping({
      apiServerEndpoint: unlessEmpty(readEndpoints),
      token: unlessEmpty(readToken),
      caCertHashes: list(text(readPin)),
      unsafeSkipCAVerification: boolean,
    }),
    file: mapping({ kubeConfigPath: unlessEmpty(readLine) }),
    tlsBootstrapToken: unlessEmpty(readToken),
    timeout: duration,
  }),
  controlPlane: mapping({ localAPIEndpoint: apiEndpoint, certificateKey: unlessEmpty(readCertificateKey) }),
}));
