import test from 'ava';
import { follow, listAll } from '../../src/kube/follow.ts';
import { NODES, fakeCluster, until } from '../helpers/hollow-cluster.js';

const named = (name) => ({ metadata: { name } });
const nameOf = ({ metadata }) => metadata.name;

async function following(t) {
  const cluster = fakeCluster();
  cluster.add(NODES, named('a'));
  const seen = [];
  const controller = new AbortController();
  const follower = {
    replace: (all) => seen.push(`list ${all.map(nameOf)}`),
    update: (object) => seen.push(`update ${nameOf(object)}`),
    remove: (object) => seen.push(`remove ${nameOf(object)}`),
  };
  const done = follow(cluster.connect({ server: 'https://api' }), { path: NODES }, follower, controller.signal);
  t.teardown(() => (controller.abort(), done));
  cluster.add(NODES, named('b'));
  await until(() => cluster.requests.length === 2);
  cluster.add(NODES, named('c'));
  await until(() => seen.includes('update c'));
  seen.length = 0;
  return { cluster, seen };
}

test('a broken watch resumes where it was, without a list and without losing or repeating an event', async (t) => {
  const { cluster, seen } = await following(t);
  cluster.cutWatches();
  cluster.remove(`${NODES}/a`);
  cluster.add(NODES, named('d'));
  await until(() => seen.length === 2);
  t.deepEqual(seen, ['remove a', 'update d']);
});

test('a version that has expired brings a new list', async (t) => {
  const { cluster, seen } = await following(t);
  cluster.cutWatches();
  cluster.remove(`${NODES}/a`);
  cluster.compact();
  await until(() => seen.length === 1);
  t.deepEqual(seen, ['list b,c']);
});

test('a server that is behind the last version, as after a restore, is asked for its newest', async (t) => {
  const { cluster, seen } = await following(t);
  cluster.intercept = (_, path) => (/resourceVersion=\d/.test(path) ? [504, {}] : undefined);
  cluster.cutWatches();
  await until(() => seen.length === 1);
  t.deepEqual(seen, ['list a,b,c']);
});

test('a large list is read in pages, and only what passes is kept', async (t) => {
  const cluster = fakeCluster();
  for (let index = 0; index < 1200; index++) cluster.add(NODES, named(`n${index}`));
  const api = cluster.connect({ server: 'https://api' });
  const { items } = await listAll(api, NODES, (node) => nameOf(node).endsWith('199'), new AbortController().signal);
  t.deepEqual(items.map(nameOf), ['n199', 'n1199']);
  t.is(cluster.requests.length, 3);
});
