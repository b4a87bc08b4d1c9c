import * as z from 'zod/mini';
import {
  readControlPlaneEndpoint,
  readDomain,
  readEtcdUrl,
  readImageTag,
  readKubernetesVersion,
  readLifetime,
  readOwnFolder,
  readRepository,
  readSan,
  readSubnets,
} from '../cluster-values.ts';
import { BadValue, readAbsolutePath, readLine } from '../values.ts';
import { boolean, choice, duration, extraArgs, list, map, mapping, refine, text, unlessEmpty } from './basics.ts';

const extraEnvs = () =>
  list(
    refine(mapping({ name: text(), value: text((value) => value), valueFrom: map(z.unknown()) }), (env) => {
      if (env.name) return env;
      throw new BadValue('expected a name');
    }),
  );

const extraVolumes = () =>
  list(
    refine(
      mapping({
        name: text(readDomain),
        hostPath: text(readAbsolutePath),
        mountPath: text(readAbsolutePath),
        readOnly: boolean,
        pathType: choice(
          '',
          'DirectoryOrCreate',
          'Directory',
          'FileOrCreate',
          'File',
          'Socket',
          'CharDevice',
          'BlockDevice',
        ),
      }),
      ({ name, hostPath, mountPath, ...rest }) => {
        if (name && hostPath && mountPath) return { name, hostPath, mountPath, ...rest };
        throw new BadValue('expected a name, a hostPath and a mountPath');
      },
    ),
  );

const component = () => ({ extraArgs, extraEnvs: extraEnvs(), extraVolumes: extraVolumes() });
const image = () => ({ imageRepository: unlessEmpty(readRepository), imageTag: unlessEmpty(readImageTag) });
const names = () => list(text(readSan));
const file = () => unlessEmpty(readAbsolutePath);

const externalEtcd = () =>
  refine(
    mapping({
      endpoints: list(text(readEtcdUrl)),
      httpEndpoints: list(text(readEtcdUrl)),
      caFile: file(),
      certFile: file(),
      keyFile: file(),
    }),
    ({ endpoints = [], ...rest }) => {
      if (endpoints.length === 0) throw new BadValue('expected at least one URL in endpoints');
      if (!rest.certFile !== !rest.keyFile) throw new BadValue('expected both certFile and keyFile, or neither');
      return { endpoints, ...rest };
    },
  );

const etcd = () =>
  refine(
    mapping({
      local: mapping({
        ...image(),
        extraArgs,
        extraEnvs: extraEnvs(),
        dataDir: unlessEmpty(readOwnFolder),
        serverCertSANs: names(),
        peerCertSANs: names(),
      }),
      external: externalEtcd(),
    }),
    (given) => {
      if (given.local && given.external) throw new BadValue('expected local or external, not both');
      return given;
    },
  );

// Building a schema takes milliseconds, and a join has no use for this one.
export const clusterConfiguration = z.lazy(() =>
  mapping({
    clusterName: unlessEmpty(readLine),
    kubernetesVersion: unlessEmpty(readKubernetesVersion),
    controlPlaneEndpoint: unlessEmpty(readControlPlaneEndpoint),
    certificatesDir: unlessEmpty(readOwnFolder),
    imageRepository: unlessEmpty(readRepository),
    featureGates: map(boolean),
    networking: mapping({
      dnsDomain: unlessEmpty(readDomain),
      podSubnet: unlessEmpty(readSubnets),
      serviceSubnet: unlessEmpty(readSubnets),
    }),
    etcd: etcd(),
    apiServer: mapping({ ...component(), certSANs: names(), timeoutForControlPlane: duration }),
    controllerManager: mapping(component()),
    scheduler: mapping(component()),
    // v1beta2 had a choice of DNS server.
    dns: refine(mapping({ ...image(), disabled: boolean, type: choice('CoreDNS') }), ({ type, ...dns }) => dns),
    proxy: mapping({ disabled: boolean }),
    encryptionAlgorithm: choice('RSA-2048', 'RSA-3072', 'RSA-4096', 'ECDSA-P256', 'ECDSA-P384'),
    certificateValidityPeriod: text(readLifetime),
    caCertificateValidityPeriod: text(readLifetime),
  }),
);
