import test from 'ava';
import { mountedPathsOf } from '../../src/manifests/mounts.ts';
import { argList } from '../helpers/config-text.js';

test("a volume above the certificates' folder does not hold the files in that folder", (t) => {
  const extraVolumes = [
    { name: 'admission', hostPath: '/srv/admission', mountPath: '/etc/kubernetes' },
    { name: 'oidc', hostPath: '/srv/oidc', mountPath: '/etc/kubernetes/ssl/oidc' },
  ];
  const extraArgs = argList({
    'admission-control-config-file': '/etc/kubernetes/admission.yaml',
    'encryption-provider-config': '/etc/kubernetes/ssl/secrets.yaml',
    'oidc-ca-file': '/etc/kubernetes/ssl/oidc/ca.crt',
  });
  const required = mountedPathsOf({ extraVolumes, extraArgs }, '/etc/kubernetes/ssl').filter((item) => item.isRequired);
  t.deepEqual(
    required.map(({ path }) => path),
    ['/srv/admission/admission.yaml', '/srv/oidc/ca.crt'],
  );
});
