import * as z from 'zod/mini';
import * as values from '../cluster-values.ts';
import { BadValue, readAbsolutePath, readLine } from '../values.ts';
import {
  boolean,
  choice,
  choiceOrEmpty,
  duration,
  extraArgs,
  lazyMapping,
  list,
  map,
  mapping,
  refine,
  text,
  unlessEmpty,
} from './basics.ts';

const extraEnvs = () =>
  list(
    refine(mapping({ name: text(), value: text((value) => value), valueFrom: map(z.unknown()) }), (env) => {
      if (env.name) return env;
      throw new BadValue('expected a name');
    }),
  );

const PATH_TYPES = ['DirectoryOrCreate', 'Directory', 'FileOrCreate', 'File', 'Socket', 'CharDevice', 'BlockDevice'];

function extraVolumes() {
  const paths = { hostPath: text(readAbsolutePath), mountPath: text(readAbsolutePath) };
  const volume = mapping({
    name: text(values.readDomain),
    ...paths,
    readOnly: boolean,
    pathType: choice('', ...PATH_TYPES),
  });
  const whole = refine(volume, ({ name, hostPath, mountPath, ...rest }) => {
    if (name && hostPath && mountPath) return { name, hostPath, mountPath, ...rest };
    throw new BadValue('expected a name, a hostPath and a mountPath');
  });
  return list(whole);
}

const component = () => ({ extraArgs, extraEnvs: extraEnvs(), extraVolumes: extraVolumes() });
const image = () => ({
  imageRepository: unlessEmpty(values.readRepository),
  imageTag: unlessEmpty(values.readImageTag),
});
const names = () => list(text(values.readSan));
const file = () => unlessEmpty(readAbsolutePath);

function externalEtcd() {
  const urls = list(text(values.readEtcdUrl));
  const given = mapping({ endpoints: urls, httpEndpoints: urls, caFile: file(), certFile: file(), keyFile: file() });
  return refine(given, ({ endpoints = [], ...rest }) => {
    if (endpoints.length === 0) throw new BadValue('expected at least one URL in endpoints');
    if (!rest.certFile !== !rest.keyFile) throw new BadValue('expected both certFile and keyFile, or neither');
    return { endpoints, ...rest };
  });
}

function etcd() {
  const own = { dataDir: unlessEmpty(values.readOwnFolder), serverCertSANs: names(), peerCertSANs: names() };
  const local = mapping({ ...image(), extraArgs, extraEnvs: extraEnvs(), ...own });
  return refine(mapping({ local, external: externalEtcd() }), (given) => {
    if (given.local && given.external) throw new BadValue('expected local or external, not both');
    return given;
  });
}

export const clusterConfiguration = lazyMapping(() => ({
  clusterName: unlessEmpty(readLine),
  kubernetesVersion: unlessEmpty(values.readKubernetesVersion),
  controlPlaneEndpoint: unlessEmpty(values.readControlPlaneEndpoint),
  certificatesDir: unlessEmpty(values.readOwnFolder),
  imageRepository: unlessEmpty(values.readRepository),
  featureGates: map(boolean),
  networking: mapping({
    dnsDomain: unlessEmpty(values.readDomain),
    podSubnet: unlessEmpty(values.readSubnets),
    serviceSubnet: unlessEmpty(values.readSubnets),
  }),
  etcd: etcd(),
  apiServer: mapping({ ...component(), certSANs: names(), timeoutForControlPlane: duration }),
  controllerManager: mapping(component()),
  scheduler: mapping(component()),
  // v1beta2 had a choice of DNS server.
  dns: refine(mapping({ ...image(), disabled: boolean, type: choiceOrEmpty('CoreDNS') }), ({ type, ...dns }) => dns),
  proxy: mapping({ disabled: boolean }),
  encryptionAlgorithm: choiceOrEmpty('RSA-2048', 'RSA-3072', 'RSA-4096', 'ECDSA-P256', 'ECDSA-P384'),
  certificateValidityPeriod: text(values.readLifetime),
  caCertificateValidityPeriod: text(values.readLifetime),
}));
