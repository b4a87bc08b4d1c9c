// Whether a kubelet may have the serving certificate that it asks for. The cluster's CA would sign any name.
import type { DaemonSettings } from '../config/kinds.ts';
import { type CertificateSigningRequest, type Node, isReady } from '../kube/objects.ts';
import type { Request } from '../pki/x509.ts';
import { inCidr, sameAddress } from '../support/address.ts';
import { quoted } from '../support/text.ts';

export type ApprovalRules = NonNullable<DaemonSettings['approveServingCertificates']>;

/** What DNS and the cluster say of the names in a request. */
export interface NameLookup {
  resolve(name: string): Promise<string[]>;
  nodes(): Promise<Node[]>;
  /** Whether clients take this name or address for an API server's, and it is not that node's own. */
  isReserved(name: string, nodeName: string): Promise<boolean>;
}

const NODE_USER = 'system:node:';
const USAGES = ['digital signature', 'key encipherment', 'server auth'];
const MAX_SECONDS = 367 * 86_400;

/** Why it must be denied, if it must. `request` is what its PEM holds, and undefined if that is not a signed request. */
export async function findDenial(
  { spec = {} }: CertificateSigningRequest,
  request: Request | undefined,
  rules: ApprovalRules | undefined,
  lookup: NameLookup,
): Promise<string | undefined> {
  const { username = '', groups = [], usages = [], expirationSeconds = 0 } = spec;
  if (!username.startsWith(NODE_USER) || !groups.includes('system:nodes')) return 'the requester is not a node';
  if (!request) return 'it is not a request that its own key has signed';
  if (String(request.commonNames) !== username || request.commonNames.length > 1)
    return "its common name is not the requester's";
  if (String(request.organizations) !== 'system:nodes') return 'its organization is not system:nodes';
  if (!usages.includes('server auth') || usages.some((usage) => !USAGES.includes(usage)))
    return "its usages are not a server's";
  if (expirationSeconds > MAX_SECONDS) return 'it is for more than 367 days';
  if (request.hasOtherNames) return 'it has a name that is neither a DNS name nor an address';
  const names = [...request.dnsNames, ...request.addresses];
  if (names.length === 0) return 'it has no name and no address';
  const nodeName = username.slice(NODE_USER.length);
  return rules ? findNameDenial(nodeName, request, rules, lookup) : findDenialByNodes(nodeName, names, lookup);
}

/** A node writes its own Node's addresses, so this keeps it only from those that the cluster knows to be another's. */
async function findDenialByNodes(nodeName: string, names: string[], lookup: NameLookup): Promise<string | undefined> {
  const nodes = await lookup.nodes();
  for (const name of names) {
    const isName = (other: string): boolean => other === name || sameAddress(other, name);
    const holders = nodes.filter(
      ({ metadata, status }) => isName(metadata.name) || status?.addresses?.some(({ address }) => isName(address)),
    );
    if (!holders.some(({ metadata }) => metadata.name === nodeName))
      return `${quoted(name)} is not an address of its Node`;
    const other = holders.find(
      (node) => node.metadata.name !== nodeName && (isReady(node) || isName(node.metadata.name)),
    );
    if (other) return `${quoted(name)} belongs to ${other.metadata.name}`;
    if (/\*|\.svc(\.|$)/i.test(name)) return `${quoted(name)} could stand for a Service`;
    if (await lookup.isReserved(name, nodeName)) return `${name} belongs to an API server`;
  }
}

async function findNameDenial(
  nodeName: string,
  { dnsNames, addresses }: Request,
  { dnsNamePattern = '', ipPrefixes = [], maxDnsNames = 1, skipDnsLookup }: ApprovalRules,
  lookup: NameLookup,
): Promise<string | undefined> {
  const isAllowed = (address: string): boolean => ipPrefixes.some((prefix) => inCidr(address, prefix));
  if (dnsNames.length > maxDnsNames) return `it has ${dnsNames.length} DNS names, and maxDnsNames is ${maxDnsNames}`;
  for (const name of dnsNames) {
    // With a mere prefix, the node "a" could ask for auth.example.
    if (!`${name}.`.startsWith(`${nodeName}.`) || !/^[a-z\d.-]{1,253}$/.test(name))
      return `${quoted(name)} is not a name of this node`;
    if (!new RegExp(`^(?:${dnsNamePattern})$`).test(name)) return `${name} does not match dnsNamePattern`;
  }
  const outside = addresses.find((address) => !isAllowed(address));
  if (outside) return `${outside} is not in ipPrefixes`;
  for (const name of [...dnsNames, ...addresses])
    if (await lookup.isReserved(name, nodeName)) return `${name} belongs to an API server`;
  if (skipDnsLookup) return undefined;

  // A node writes the addresses of its own Node, so only DNS can say which are really its own.
  const known: string[] = [];
  for (const name of dnsNames.length > 0 ? dnsNames : [nodeName]) {
    const found = await lookup.resolve(name);
    if (found.length === 0) return `${name} does not resolve`;
    if (!found.every(isAllowed)) return `${name} resolves to an address that is not in ipPrefixes`;
    known.push(...found);
  }
  const foreign = addresses.find((address) => !known.some((own) => sameAddress(own, address)));
  return foreign && `${foreign} is not an address that its name resolves to`;
}
