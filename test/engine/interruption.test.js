import { utimesSync } from 'node:fs';
import test from 'ava';
import { NodebootError } from '../../src/support/errors.ts';
import { join } from '../../src/join/join.ts';
import { status } from '../../src/status/status.ts';
import { FILE_CHANGES, SERVICE_CHANGES } from '../helpers/disturb.js';
import { startCluster } from '../helpers/fake-cluster.js';
import { fakeMachine, joinConfig } from '../helpers/fake-host.js';

const CHANGES = [...FILE_CHANGES, ...SERVICE_CHANGES];

/** A context that calls `hook` just before and just after each change that it makes to the host. */
function hooked(machine, hook, more) {
  const context = machine.context(more);
  const wrap = (adapter) => {
    const around =
      (name) =>
      async (...args) => {
        hook(name, args[0]);
        const result = await adapter[name](...args);
        hook(name, args[0]);
        return result;
      };
    return {
      ...adapter,
      ...Object.fromEntries(CHANGES.filter((name) => adapter[name]).map((name) => [name, around(name)])),
    };
  };
  const { host } = context;
  return {
    ...context,
    host: {
      ...host,
      files: wrap(host.files),
      target: wrap(host.target),
      initSystem: async () => wrap(await host.initSystem()),
    },
  };
}

// The host just after one change is the host just before the next, so the slower tests take only the moments before.
const BEFORE_EACH = 2;

/** Calls `trial` with 1, 2, 3… until it says that the run ended before that moment. Gives the number of moments. */
async function atEveryMoment(t, trial, stride = 1) {
  const cluster = await startCluster(t);
  for (let moment = 1; ; moment += stride) {
    cluster.nodes = {};
    const config = (options) => joinConfig({ ...cluster.joinOptions, ...options });
    if (!(await trial(moment, await fakeMachine(t, { cluster }), config))) return moment;
  }
}

/** As after SIGKILL: from that moment on, the run can change nothing. */
async function killAt(moment, machine, config) {
  let now = 0;
  const context = hooked(machine, () => {
    if (++now >= moment) throw new Error('killed');
  });
  await join(config, context).catch(() => {});
  context.exit();
  return now >= moment;
}

async function assertJoined(t, machine, config, moment) {
  await join(config, machine.context());
  t.deepEqual((await status(machine.context())).problems, [], `moment ${moment}`);
  t.deepEqual(
    Object.keys(machine.tree()).filter((path) => /\.nodeboot-|journal/.test(path)),
    [],
    `moment ${moment}`,
  );
}

test.serial('a join that is killed before or after any change is finished by the same command', async (t) => {
  const moments = await atEveryMoment(t, async (moment, machine, config) => {
    const killed = await killAt(moment, machine, config());
    await assertJoined(t, machine, config(), moment);
    return killed;
  });
  t.true(moments > 60);
});

test.serial('so is a change to a running node', async (t) => {
  const moments = await atEveryMoment(
    t,
    async (moment, machine, config) => {
      await machine.join();
      const changed = config({ '--kubelet-arg': ['max-pods=5'] });
      const killed = await killAt(moment, machine, changed);
      await assertJoined(t, machine, changed, moment);
      t.true(machine.kubeletProcess().args.includes('--max-pods=5'));
      return killed;
    },
    BEFORE_EACH,
  );
  t.true(moments > 30);
});

test.serial('a bad change that is killed, even while it is undone, is undone by the next run', async (t) => {
  await atEveryMoment(
    t,
    async (moment, machine, config) => {
      await machine.join();
      const before = machine.snapshot();
      machine.kubeletError = (args) => args.includes('--v=9') && 'Error: too loud';
      const bad = config({ '--kubelet-arg': ['v=9'] });
      const killed = await killAt(moment, machine, bad);
      await t.throwsAsync(join(bad, machine.context()), { code: 'KUBELET_EXITED' });
      t.deepEqual(machine.snapshot(), before, `moment ${moment}`);
      t.truthy(machine.kubeletProcess(), `moment ${moment}`);
      return killed;
    },
    BEFORE_EACH,
  );
});

test.serial('a signal at any moment leaves the host as it was, or joined', async (t) => {
  const outcomes = new Set();
  await atEveryMoment(
    t,
    async (moment, machine, config) => {
      const before = machine.snapshot();
      const controller = new AbortController();
      let now = 0;
      const interrupt = () => ++now === moment && controller.abort(new NodebootError('INTERRUPTED', '', ''));
      const outcome = await join(config(), hooked(machine, interrupt, { signal: controller.signal })).then(
        () => 'joined',
        ({ code }) => code,
      );
      outcomes.add(outcome);
      if (outcome === 'joined') t.false((await machine.join()).changed);
      else t.deepEqual(machine.snapshot(), before, `moment ${moment}`);
      return now >= moment;
    },
    BEFORE_EACH,
  );
  t.deepEqual([...outcomes], ['INTERRUPTED', 'joined']);
});

test.serial('a disk that fills at any write leaves the host as it was', async (t) => {
  await atEveryMoment(t, async (moment, machine, config) => {
    const before = machine.snapshot();
    let now = 0;
    const context = hooked(machine, (name) => {
      if (['write', 'link'].includes(name) && ++now >= moment)
        throw new NodebootError('FILE_ERROR', 'the disk is full', '');
    });
    const error = await join(config(), context).then(
      () => undefined,
      (thrown) => thrown,
    );
    if (error) t.deepEqual([error.code, machine.snapshot()], ['FILE_ERROR', before], `moment ${moment}`);
    return error;
  });
});

test.serial("a node that a killed run got going is not taken apart by a later run's failure", async (t) => {
  const cluster = await startCluster(t);
  const machine = await fakeMachine(t, { cluster });
  const context = hooked(machine, () => {
    if (machine.kubelet.starts > 0) throw new Error('killed');
  });
  await t.throwsAsync(join(joinConfig(cluster.joinOptions), context));
  context.exit();
  // A day passes.
  utimesSync(`${machine.root}/var/lib/nodeboot/journal.json`, 0, new Date(Date.now() - 86_400_000));
  machine.kubeletProcess().startedAt -= 86_000_000;

  machine.kubeletError = (args) => args.includes('--v=9') && 'Error: too loud';
  await t.throwsAsync(machine.join({ '--kubelet-arg': ['v=9'] }), { code: 'KUBELET_EXITED' });
  t.true('/etc/kubernetes/kubelet.conf' in machine.tree());
  t.truthy(machine.kubeletProcess());
});

test.serial('of several runs at once, one joins and the others find nothing to do', async (t) => {
  const machine = await fakeMachine(t, { cluster: await startCluster(t) });
  const results = await Promise.all([1, 2, 3, 4].map(() => machine.join()));
  t.is(results.filter(({ changed }) => changed).length, 1);
  t.is(machine.kubelet.starts, 1);
});

test.serial("a living run's lock is exit 3 at the deadline", async (t) => {
  const machine = await fakeMachine(t);
  const { pid } = machine.context().host.system;
  machine.write({ [`/run/nodeboot/lock/${pid}-${pid}-1`]: '' });
  await t.throwsAsync(machine.joinUntil(machine.said(/Another nodeboot/)), {
    code: 'LOCKED',
    message: new RegExp(`process ${pid}`),
  });
});
