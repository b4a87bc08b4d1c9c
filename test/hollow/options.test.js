import test from 'ava';
import { parseFleetOptions } from '../../src/hollow/options.ts';

const parse = (options) => parseFleetOptions({ nodes: '10', ...options });

test('shards divide the nodes and the rate between them', (t) => {
  const shards = [0, 1, 2].map((shard) => parse({ shard: `${shard}/3`, rate: '6' }));
  t.deepEqual(
    shards.map(({ indexes }) => indexes),
    [
      [0, 3, 6, 9],
      [1, 4, 7],
      [2, 5, 8],
    ],
  );
  t.is(shards[0].rate, 2);
});

test('pods per core can only lower the number of pods', (t) => {
  const pods = (options) => parse(options).node.capacity.pods;
  t.deepEqual([{}, { podsPerCore: '10' }, { podsPerCore: '10', maxPods: '30' }].map(pods), ['110', '40', '30']);
});

test('given labels, taints and capacity add to the defaults', (t) => {
  const { node } = parse({
    nodeLabel: ['kubernetes.io/arch=arm64,pool=a'],
    taint: ['gpu=yes:NoExecute'],
    capacity: ['cpu=64', 'example.com/gpu=8'],
  });
  t.like(node.labels, { 'beta.kubernetes.io/arch': 'arm64', 'kubernetes.io/os': 'linux', pool: 'a' });
  t.like(node.taints, [{ key: 'nodeboot/hollow' }, { key: 'gpu' }]);
  t.like(node.capacity, { cpu: '64', memory: '16Gi', 'example.com/gpu': '8' });
});

test('the taint and the exclusion from load balancers can be turned off', (t) => {
  const { node } = parse({ hollowTaint: false, excludeFromLoadBalancers: false });
  t.deepEqual(node.taints, []);
  t.false('node.kubernetes.io/exclude-from-external-load-balancers' in node.labels);
});

const REFUSED = {
  nodes: [undefined, '0', '1.5', '1e3', '99999999'],
  namePrefix: ['', 'Big', 'a_b', 'x'.repeat(62)],
  shard: ['3/3', '1', '0/0', '0/11', '-1/2'],
  rate: ['0', 'fast', 'Infinity', '1.2.3'],
  maxJoining: ['0'],
  timeout: ['5', '0'],
  duration: ['ever'],
  nodeLabel: [['node-role.kubernetes.io/worker='], ['nodeboot/hollow=false'], ['a b=c']],
  taint: [['a=b'], ['a:noschedule']],
  capacity: [['cpu'], ['memory=4GB'], ['pods=3'], ['gpu=1'], ['example.com/gpu=0.5']],
  maxPods: ['-1'],
  nodeCidr: ['192.0.2.1', '192.0.2.0/31'],
  kubeletPort: ['65536'],
  kubeletVersion: ['latest'],
};

for (const [option, values] of Object.entries(REFUSED)) {
  const flag = `--${option.replaceAll(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
  test(`a bad ${flag} is refused by name`, (t) => {
    for (const value of values) {
      t.throws(() => parse({ [option]: value }), { code: 'USAGE', message: new RegExp(`^${flag}\\b`) }, String(value));
    }
  });
}
