import test from 'ava';
import { parse } from 'yaml';
import { renderClusterConfig, settingsNotStored } from '../../src/manifests/config-maps.render.ts';
import { controlPlane } from '../helpers/control-plane.js';

const apiServer = { extraArgs: [{ name: 'v', value: '2' }], extraEnvs: [{ name: 'A', value: 'b' }] };

test('1.30 stores v1beta3, and names what that cannot hold', (t) => {
  const input = {
    kubernetesVersion: '1.30.3',
    apiServer,
    encryptionAlgorithm: 'ECDSA-P256',
    proxy: { disabled: true },
  };
  const { cluster } = controlPlane(input);
  const stored = parse(renderClusterConfig(cluster));
  t.like(stored, { apiVersion: 'kubeadm.k8s.io/v1beta3', featureGates: { PublicKeysECDSA: true }, proxy: undefined });
  t.deepEqual(stored.apiServer, { extraArgs: { v: '2' } });
  t.deepEqual(settingsNotStored(cluster), ['proxy', 'apiServer.extraEnvs']);
});

test('later versions store everything', (t) => {
  const { cluster } = controlPlane({ apiServer });
  t.like(parse(renderClusterConfig(cluster)), { apiVersion: 'kubeadm.k8s.io/v1beta4', apiServer });
  t.deepEqual(settingsNotStored(cluster), []);
});
