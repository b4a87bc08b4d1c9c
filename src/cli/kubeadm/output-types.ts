// Results as the kinds of output.kubeadm.k8s.io.
import type { Lifetime } from '../../certs/check-expiration.ts';
import type { CreatedTokens } from '../../cluster/token.ts';
import { toYaml } from '../../support/yaml.ts';
import type { UpgradePlan } from '../../upgrade/plan.ts';

const object = (kind: string, fields: object): object => ({
  kind,
  apiVersion: 'output.kubeadm.k8s.io/v1alpha3',
  ...fields,
});

const unlessEmpty = (list: string[]): string[] | undefined => (list.length > 0 ? list : undefined);

const OBJECTS: Record<string, (result: never) => object[]> = {
  'config images list': ({ images }: { images: string[] }) => [object('Images', { images })],
  'token list': ({ tokens }: Pick<CreatedTokens, 'tokens'>) =>
    tokens.map(({ usages, groups, ...token }) =>
      object('BootstrapToken', { ...token, usages: unlessEmpty(usages), groups: unlessEmpty(groups) }),
    ),
  'upgrade plan': ({ availableUpgrades, configVersions }: UpgradePlan) => [
    object('UpgradePlan', { availableUpgrades, configVersions }),
  ],
  'certs check-expiration': (result: Lifetimes) => [object('CertificateExpirationInfo', expirationInfo(result))],
};

/** Undefined for a command that kubeadm has no type for. */
export const objectsOf = (path: string): ((result: never) => object[]) | undefined => OBJECTS[path];

export type Lifetimes = Record<'certificates' | 'authorities', Lifetime[]>;

export interface ExpirationInfo {
  name: string;
  expirationDate: string | null;
  /** In seconds. */
  residualTime: number;
  externallyManaged: boolean;
  caName?: string;
  missing: boolean;
}

const CERTIFICATES = `admin.conf apiserver apiserver-etcd-client apiserver-kubelet-client controller-manager.conf
  etcd-healthcheck-client etcd-peer etcd-server front-proxy-client scheduler.conf super-admin.conf`.split(/\s+/);

/** kubeadm lists a control plane's own, missing or not. A script that renews what is due must not see the kubelet's. */
export function expirationInfo(result: Lifetimes): Record<'certificates' | 'certificateAuthorities', ExpirationInfo[]> {
  const hasEtcd = result.certificates.some(({ name }) => name.startsWith('etcd-'));
  const describe = (names: string[], found: Lifetime[]): ExpirationInfo[] =>
    names
      .filter((name) => hasEtcd || !name.includes('etcd'))
      .map((name) => {
        const { expiresAt, authority, externallyManaged = false } = found.find((item) => item.name === name) ?? {};
        const residualTime = expiresAt ? Math.trunc((Date.parse(expiresAt) - Date.now()) / 1000) : 0;
        return {
          name,
          expirationDate: expiresAt ?? null,
          residualTime,
          externallyManaged,
          caName: authority,
          missing: !expiresAt,
        };
      });
  return {
    certificates: describe(CERTIFICATES, result.certificates),
    certificateAuthorities: describe(['ca', 'etcd-ca', 'front-proxy-ca'], result.authorities),
  };
}

const GO_ARCHITECTURES: Record<string, string> = { x64: 'amd64', ppc64: 'ppc64le' };

/** The fields that describe a build of Go are there for whoever parses them, and are empty. */
export function versionText({ version }: { version: string }, format: string): string {
  const [major, minor] = version.split('.');
  const clientVersion = {
    ...{ major, minor, gitVersion: `v${version}`, gitCommit: '', gitTreeState: '', buildDate: '', goVersion: '' },
    ...{ compiler: 'nodeboot', platform: `linux/${GO_ARCHITECTURES[process.arch] ?? process.arch}` },
  };
  if (format === 'short') return `v${version}\n`;
  if (format === 'yaml') return toYaml({ clientVersion });
  if (format === 'json') return `${JSON.stringify({ clientVersion }, undefined, 2)}\n`;
  const fields = Object.entries(clientVersion).map(
    ([key, value]) => `${key[0]?.toUpperCase()}${key.slice(1)}:"${value}"`,
  );
  return `kubeadm version: &version.Info{${fields.join(', ')}}\n`;
}
