// What a bootstrap token may ask for, whatever the state of the cluster. The rules of form are the controller manager's.
import type { CertificateSigningRequest } from '../kube/objects.ts';
import { isDnsName } from '../kubelet/node-name.ts';
import type { Request } from '../pki/x509.ts';
import { quoted } from '../support/text.ts';

const NODE_USER = 'system:node:';
const USAGES = ['client auth,digital signature', 'client auth,digital signature,key encipherment'];

/** The node's name, or why the request must be denied. `request` is undefined if the PEM is not a signed request. */
export function checkJoinRequest(
  { spec = {} }: CertificateSigningRequest,
  request: Request | undefined,
  namePattern: string,
): { name?: string; denial?: string } {
  if (!request) return { denial: 'it is not a request that its own key has signed' };
  const { commonNames, organizations, dnsNames, addresses, hasOtherNames } = request;
  const [commonName = ''] = commonNames;
  const name = commonName.slice(NODE_USER.length);
  if (commonNames.length > 1 || !commonName.startsWith(NODE_USER) || !isDnsName(name))
    return { denial: "its common name is not a node's" };
  if (organizations.length > 1 || organizations[0] !== 'system:nodes')
    return { denial: 'its organization is not system:nodes' };
  if (dnsNames.length + addresses.length > 0 || hasOtherNames) return { denial: 'it has alternative names' };
  if (!USAGES.includes(String([...new Set(spec.usages)].sort()))) return { denial: "its usages are not a client's" };
  if (!new RegExp(`^(?:${namePattern})$`).test(name))
    return { denial: `the name ${quoted(name)} does not match daemon.approveJoins.namePattern` };
  return { name };
}
