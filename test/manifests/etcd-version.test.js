import test from 'ava';
import { chooseEtcdTag } from '../../src/manifests/etcd-version.ts';

function choose(present, wanted, more) {
  const members = [{ name: 'a', version: present.replace(/-.*/, '') }];
  const { tag, finding } = chooseEtcdTag({ present, wanted, members, ...more });
  return `${tag} ${finding.outcome}`;
}

test('etcd goes forward only, and by one minor version at a time', (t) => {
  t.is(choose('3.5.16-0', '3.5.21-0'), '3.5.21-0 pass');
  t.is(choose('3.5.24-0', '3.5.21-0'), '3.5.24-0 pass');
  t.is(choose('3.5.33-0', '3.7.0-0'), '3.6.14-0 pass');
  t.is(choose('own-build', '3.6.5-0'), 'own-build pass');
  t.is(choose('3.6.5-0', '3.5.33-0', { isPinned: true }), '3.6.5-0 fail');
  t.is(choose('3.5.33-0', '3.7.0-0', { isPinned: true }), '3.5.33-0 fail');
});

test('each minimum version holds for every member', (t) => {
  t.is(choose('3.5.32-0', '3.6.5-0'), '3.6.5-0 pass');
  t.is(choose('3.5.26-0', '3.6.5-0'), '3.5.33-0 warn');
  t.is(choose('3.5.26-0', '3.6.5-0', { lacksInterim: true }), '3.5.26-0 warn');
  t.is(choose('3.5.32-0', '3.6.5-0', { members: [{ name: 'b', version: '3.5.24' }] }), '3.5.32-0 warn');
  t.is(choose('3.5.21-0', '3.6.5-0', { wasAlwaysAlone: true }), '3.6.5-0 pass');
  t.is(choose('3.6.8-0', '3.7.0-0', { wasAlwaysAlone: true }), '3.6.14-0 warn');
  t.is(choose('3.6.11-0', '3.7.0-0'), '3.7.0-0 pass');
});
