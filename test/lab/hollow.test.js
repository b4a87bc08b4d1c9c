import { setTimeout as delay } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import test from 'ava';
import { countReady, launchHollow, startHollowControlPlane } from '../helpers/hollow-lab.js';
import { POD_CASES, podOfCase } from '../helpers/hollow-pod-cases.js';
import { create, deploymentOf, jobOf } from '../helpers/hollow-workloads.js';
import { eventually, getNode, removeHosts } from '../helpers/lab.js';

const NODES = 20;
const KUBECONFIG = '--kubeconfig /etc/kubernetes/admin.conf';

let cp;
let fleet;

const get = async (what) => JSON.parse(await cp.kubectl(`get ${what} -o json`));
const names = async (what) => (await get(what)).items.map(({ metadata }) => metadata.name);
const patch = (what, body) => cp.kubectl(`patch ${what} -p '${JSON.stringify(body)}'`);

test.before(async () => {
  cp = await startHollowControlPlane({ podSubnet: '10.128.0.0/16' });
  const staticPod =
    'apiVersion: v1\nkind: Pod\nmetadata: {name: agent, namespace: kube-public}\nspec: {containers: [{name: a, image: a}]}';
  await cp.write('/root/static/agent.yaml', staticPod);
  const { cpu } = (await getNode(cp, 'cp')).status.allocatable;
  fleet = await launchHollow(
    cp,
    `${cp.joinArgs} --nodes ${NODES} --capacity cpu=${cpu} --static-pod-path /root/static`,
  );
  await fleet.until(/Running until/);
});

test.after.always(removeHosts);

test('each node joins with a certificate of its own, and mirrors its static pod', async (t) => {
  t.is(await countReady(cp), NODES);
  const requests = (await get('csr')).items.filter(({ spec }) => spec.username.startsWith('system:bootstrap:'));
  t.is(new Set(requests.map(({ status }) => status.certificate)).size, NODES);
  t.like(await getNode(cp, 'hollow-7'), {
    spec: { providerID: 'kubemark://hollow-7', taints: [{ key: 'nodeboot/hollow' }] },
  });
  const running = 'pods -n kube-public --field-selector status.phase=Running';
  await eventually('the mirror pods', async () => (await names(running)).length === NODES);
});

/** What the two must agree on. A crash loop is caught at any point of its cycle, so its states are left out. */
function outcomeOf({ metadata, status }) {
  const loops = metadata.name.includes('crash-loops');
  const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  return {
    ends: [status.phase, status.reason].filter(Boolean).join(' '),
    message: status.message?.replaceAll(/\d+/g, 'N'),
    conditions: status.conditions?.map(({ type, status, reason }) => `${type} ${status} ${reason}`).sort(),
    containers: containers.map(({ name, state, ready, restartCount, resources }) => ({
      name,
      ready,
      requests: resources?.requests,
      ...(loops
        ? { restarted: restartCount > 0 }
        : { restartCount, state: state.waiting?.reason ?? state.terminated?.reason, exit: state.terminated?.exitCode }),
    })),
  };
}

test('the same pods end the same way on a real kubelet and on a hollow node', async (t) => {
  const both = ['cp', 'hollow-0'];
  const cases = Object.entries(POD_CASES);
  for (const node of both)
    await patch(`node ${node} --subresource status`, { status: { capacity: { 'example.com/widget': '1' } } });
  await eventually('the widgets', async () =>
    (await get(`nodes ${both.join(' ')}`)).items.every(({ status }) => status.allocatable['example.com/widget']),
  );
  await eventually('the service account', () => get('serviceaccount default'));
  await create(cp, ...both.flatMap((node) => cases.map(([name]) => podOfCase(name, node))));

  const { cpu: allocatable } = (await getNode(cp, 'cp')).status.allocatable;
  for (const [name, { then, cpu }] of cases.filter(([, { then }]) => then)) {
    const pods = `pod ${both.map((node) => `${name}.${node}`).join(' ')}`;
    const runs = ({ status }) => (status.initContainerStatuses ?? status.containerStatuses)[0].state.running;
    await eventually(`${name} to run`, async () => (await get(pods)).items.every(runs));
    if (then === 'delete') await cp.kubectl(`delete ${pods} --wait=false`);
    else {
      const containers = [{ name: 'main', resources: { requests: { cpu: cpu(allocatable) } } }];
      await patch(`${pods} --subresource resize`, { spec: { containers } });
    }
  }

  // The real kubelet is the slower, so each pod is compared until the two have agreed on its expected end.
  const open = new Map(cases.map(([name]) => [name, []]));
  await eventually(
    'the pods to end alike',
    async () => {
      await delay(1000);
      const pods = new Map((await get('pods')).items.map((pod) => [pod.metadata.name, pod]));
      for (const name of open.keys()) {
        const pair = both.map((node) => pods.get(`${name}.${node}`));
        const [real, hollow] = pair.map(outcomeOf);
        open.set(name, [hollow, real]);
        const settled =
          real.ends === POD_CASES[name].ends &&
          pair.every(
            (pod) => pod.status.observedGeneration === pod.metadata.generation || pod.metadata.deletionTimestamp,
          );
        if (settled && isDeepStrictEqual(real, hollow)) open.delete(name);
      }
      return open.size === 0;
    },
    90_000,
  ).catch(() => {});
  for (const [name, [hollow, real]] of open) t.deepEqual(hollow, real, name);
  t.deepEqual([...open.keys()], []);
  await cp.kubectl('delete pods --all --wait=false --grace-period 1');
});

test('a Deployment becomes available, survives a drain and scales to zero, and a Job completes', async (t) => {
  await create(cp, deploymentOf('web', 60), jobOf('batch', 20));
  await cp.kubectl('rollout status deployment/web --timeout 60s');
  await cp.kubectl('wait job/batch --for condition=Complete --timeout 60s');
  const pods = (await get('pods -l app=web')).items;
  t.is(new Set(pods.map(({ status }) => status.podIP)).size, 60);

  const node = pods.map(({ spec }) => spec.nodeName).find((name) => name !== 'hollow-0');
  await cp.kubectl(`drain ${node} --timeout 60s`);
  t.deepEqual(await names(`pods -l app=web --field-selector spec.nodeName=${node}`), []);
  await cp.kubectl('rollout status deployment/web --timeout 60s');

  await cp.kubectl('scale deployment/web --replicas 0');
  await eventually('the pods to go', async () => (await names('pods -l app=web')).length === 0);
});

test('nodes come back after the API server is killed', async (t) => {
  const tasks = 'ctr -n k8s.io containers ls -q \'labels."io.kubernetes.container.name"==kube-apiserver\'';
  await cp.sh(`for id in $(${tasks}); do ctr -n k8s.io tasks kill -s KILL $id; done`);
  const killedAt = Date.now();
  await eventually('every lease to be renewed', async () =>
    (await get('leases -n kube-node-lease')).items.every(({ spec }) => Date.parse(spec.renewTime) > killedAt),
  );
  const pods = Array.from({ length: NODES }, (_, index) => podOfCase('succeeds', `hollow-${index}`));
  await create(cp, ...pods.map((pod) => ({ ...pod, metadata: { ...pod.metadata, namespace: 'kube-node-lease' } })));
  const succeeded = 'pods -n kube-node-lease --field-selector status.phase=Succeeded';
  await eventually('a pod on every node', async () => (await names(succeeded)).length === NODES);
  t.is(await countReady(cp), NODES);
});

test('at SIGTERM the leases go, and the command that is printed removes the hollow nodes alone', async (t) => {
  const { exitCode, json } = await fleet.stop('TERM');
  t.is(exitCode, 0);
  t.like(json, {
    ok: true,
    nodes: { ready: NODES },
    stages: { certificate: { count: NODES } },
    cleanup: { left: NODES },
  });
  t.true(json.api.errors.some(({ cause }) => cause === 'API_UNREACHABLE'));
  t.deepEqual(await names('leases -n kube-node-lease'), ['cp']);
  await cp.kubectl('label node cp nodeboot/hollow=true');
  await cp.sh(json.cleanup.command);
  await cp.sh(`nodeboot hollow clean ${KUBECONFIG}`);
  t.deepEqual(await names('nodes'), ['cp']);
});

test('with a kubeconfig, two shards make one fleet and each removes its own at SIGINT', async (t) => {
  const shards = await Promise.all(
    [0, 1].map((shard) => launchHollow(cp, `${KUBECONFIG} --nodes 5 --name-prefix s --shard ${shard}/2`)),
  );
  await Promise.all(shards.map((shard) => shard.until(/Running until/)));
  t.like((await shards[0].stop('INT')).json, { ok: true, cleanup: { removed: 3, left: 0 } });
  t.deepEqual(await names('nodes'), ['cp', 's-1', 's-3']);
  await shards[1].stop('INT');
  t.deepEqual(await names('leases -n kube-node-lease'), ['cp']);
});

test("a real Node's name is refused before a certificate for it is asked for", async (t) => {
  await create(cp, { apiVersion: 'v1', kind: 'Node', metadata: { name: 'real-0' } });
  const before = await names('csr');
  const { exitCode, json } = await cp.nodeboot(`hollow ${cp.joinArgs} --nodes 1 --name-prefix real`);
  t.deepEqual([exitCode, json.error.code], [5, 'NODE_NAME_IN_USE']);
  t.deepEqual(await names('csr'), before);
});
