import test from 'ava';
import { REMOVED_GATES, gateRefusal } from '../../src/kubelet/feature-gates.ts';
import { unsupportedReason } from '../../src/kubelet/version-table.ts';

test('a gate is first open, then locked, then gone', (t) => {
  t.is(gateRefusal('SidecarContainers', 'false', 32), undefined);
  t.is(gateRefusal('SidecarContainers', 'false', 33), 'is locked to true from 1.33');
  t.is(gateRefusal('SidecarContainers', 'true', 36), undefined);
  t.is(gateRefusal('SidecarContainers', 'true', 37), 'was removed in 1.37');
  t.is(gateRefusal('SidecarContainers', 'false', 37), 'was removed in 1.37');
});

test('values are read as Go reads them', (t) => {
  for (const value of ['1', 't', 'T', 'true', 'True', 'TRUE', ' true']) {
    t.is(gateRefusal('GitRepoVolumeDriver', value, 36), 'is locked to false from 1.36');
    t.is(gateRefusal('NodeSwap', value, 36), undefined);
  }
  for (const value of ['0', 'f', 'F', 'false', 'False', 'FALSE']) {
    t.is(gateRefusal('GitRepoVolumeDriver', value, 36), undefined);
    t.is(gateRefusal('NodeSwap', value, 36), 'is locked to true from 1.34');
  }
  for (const value of ['', 'no', 'fALSE']) t.is(gateRefusal('NodeSwap', value, 36), undefined);
});

test('other gates are left to the component', (t) => {
  for (const name of ['RotateKubeletServerCertificate', 'Bogus', 'Sidecar', '']) {
    t.is(gateRefusal(name, 'false', 37), undefined);
  }
});

test("the kubelet's version table has each removal, and keeps when a gate was added", (t) => {
  for (const [minor, names] of Object.entries(REMOVED_GATES)) {
    for (const name of names.split(/\s+/)) {
      t.regex(name, /^[A-Z]\w+$/);
      t.is(unsupportedReason('gate', name, `1.${minor - 1}.0`), undefined, name);
      t.is(unsupportedReason('gate', name, `1.${minor}.0`), `was removed in 1.${minor}`, name);
    }
  }
  t.is(unsupportedReason('gate', 'InTreePluginAWSUnregister', '1.20.0'), 'was added in 1.21');
});
