// Fails or kills a command on a machine of fake-control-plane.js at one of the changes that it makes.
import { ApiError } from '../../src/kube/api.ts';
import { CriError, NodebootError } from '../../src/index.ts';
import { pass } from './fake-clock.js';
import { outcome } from './fake-control-plane.js';

const INJECTED = 'an injected failure';
const never = () => new Promise(() => {});
const among =
  (...names) =>
  (name) =>
    names.includes(name);
export const FILE_CHANGES = 'write writeStream overwrite link duplicate rename makeFolder remove removeTree'.split(' ');
export const SERVICE_CHANGES = ['reload', 'enable', 'disable', 'restart', 'stop'];

/** For each adapter: which calls are changes, and how they fail. */
const ADAPTERS = {
  files: {
    // The lock is no part of the node.
    isChange: (name, path) => FILE_CHANGES.includes(name) && !path.startsWith('/run/'),
    failure: () => new NodebootError('FILE_ERROR', INJECTED, ''),
  },
  service: {
    isChange: among(...SERVICE_CHANGES),
    failure: () => new NodebootError('SERVICE_ERROR', INJECTED, ''),
  },
  cri: {
    isChange: among('stopContainer', 'removeSandbox', 'startJob'),
    failure: () => new CriError('failed', INJECTED),
  },
  api: {
    isChange: (name, method, path) =>
      name === 'call' && method !== 'GET' && !/\/(member\/list|status|kv\/range)$|dryRun=All/.test(path),
    failure: () => new ApiError(422, INJECTED),
  },
  exec: { isChange: () => false },
};

/**
 * Runs `command`, and strikes once, just before the first change that `isMoment` accepts: it is given a description
 * such as "files write /etc/x" and the number of changes so far. To `fail` is to throw from that one call. To `kill` is
 * to let no call return any more. Gives the command's outcome, unless it was killed, and the changes that it came to.
 */
export async function disturb(machine, how, isMoment, command) {
  const changes = [];
  let struck, die;
  const death = new Promise((resolve) => (die = resolve));
  const isDead = () => struck && how === 'kill';

  machine.intercept = (context) => {
    const wrap = (kind, adapter) => {
      const around =
        (name) =>
        (...args) => {
          if (isDead()) return name === 'watch' ? { [Symbol.asyncIterator]: () => ({ next: never }) } : never();
          if (!ADAPTERS[kind].isChange(name, ...args)) return adapter[name](...args);
          const change = [kind, name, ...args.slice(0, name === 'call' ? 2 : 1)].join(' ');
          if (struck || !isMoment(change, changes.push(change) - 1)) return adapter[name](...args);
          struck = change;
          if (how === 'fail') return Promise.reject(ADAPTERS[kind].failure());
          context.exit();
          die();
          return never();
        };
      const names = Object.keys(adapter).filter((name) => typeof adapter[name] === 'function');
      return { ...adapter, ...Object.fromEntries(names.map((name) => [name, around(name)])) };
    };
    const wrapApi = (api) => ({ ...wrap('api', api), withToken: (token) => wrapApi(api.withToken(token)) });
    const { host } = context;
    return {
      ...context,
      connect: (access) => wrapApi(context.connect(access)),
      host: {
        ...host,
        files: wrap('files', host.files),
        target: wrap('files', host.target),
        exec: wrap('exec', host.exec),
        initSystem: async () => wrap('service', await host.initSystem()),
        cri: async (endpoint) => wrap('cri', await host.cri(endpoint)),
      },
    };
  };
  const running = outcome(command());
  machine.intercept = (context) => context;
  const result = await Promise.race([running, death]);
  // A write that had begun is finished when the clock moves.
  await pass(1);
  return { result, struck, changes };
}

/** Kills a command just before the first change that `isDue` accepts. */
export async function killWhen(machine, isDue, command) {
  const { struck } = await disturb(machine, 'kill', isDue, command);
  if (!struck) throw new Error('The command ended before it could be killed');
}

/** What an unfinished run leaves. */
export const leftoversOf = (machine) =>
  Object.keys(machine.tree()).filter((path) => /\.nodeboot-|\/journal[^/]*$/.test(path));
