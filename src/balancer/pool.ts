// Which API servers are fit to use, and whose connections must end. Time is counted in ticks, so a pause of this very
// process is never taken for a server's silence.
import type { BalancerReport, ServerState } from './record.ts';

export const TICK_MS = 500;
/** Between two checks of a server: while it is in use or may soon be, and otherwise. */
const CHECK_TICKS = { busy: 2, idle: 20 };
// A server that is alive answers within 2 s, since that is how long it waits for its etcd.
const SILENT_TICKS = 5;
// After an election in etcd, the servers are ready again within a second of each other.
const FAILING_TICKS = 3;

/** The outcome of one check. */
export interface Verdict {
  state: 'ready' | 'stopping' | 'failing';
  why?: string;
  /** Of its version, if that was asked. */
  minor?: number;
}

/** One connection to a server. */
export interface Link {
  readonly bytesRead: number;
  destroy(): void;
}

export interface Targets {
  /** This host's, which is preferred. */
  own?: string;
  listed: string[];
  /** These are neither checked nor used while another is ready. */
  spare: string[];
}

export interface Pool {
  setTargets(targets: Targets): void;
  tick(): void;
  /** The servers to try for a new connection, best first. Those that fail their checks come last, in turn. */
  candidates(): string[];
  /** Gives the function to call when the connection has ended. */
  attach(url: string, link: Link): () => void;
  report(): BalancerReport['servers'];
}

interface Server extends Omit<Verdict, 'state'> {
  url: string;
  state: ServerState;
  links: Set<Link>;
  bytesRead: number;
  /** The ticks at which its last check began, and the last one that it passed. */
  checkedAt: number;
  passedAt: number;
  isChecking: boolean;
  /** Ticks without a byte from it, while a check waits. */
  silence: number;
  /** Ticks for which it has failed while another was ready. */
  strikes: number;
  /** When it last got a connection. It begins at random, which spreads the nodes over the servers. */
  usedAt: number;
}

interface Dependencies {
  /** It never rejects, and ends within some seconds. */
  check(url: string, wasReady: boolean): Promise<Verdict>;
  log(line: string): void;
}

const RANKS: ServerState[] = ['ready', 'unchecked', 'stopping', 'failing', 'silent'];

export function createPool(deps: Dependencies): Pool {
  const servers = new Map<string, Server>();
  let targets: Targets = { listed: [], spare: [] };
  let now = 0;
  let uses = 1;

  const all = (): Server[] => [...servers.values()];
  const isFit = ({ state, silence }: Server): boolean => state === 'ready' && silence === 0;

  function serverAt(url: string): Server {
    const counts = { bytesRead: 0, checkedAt: -Infinity, passedAt: -Infinity, silence: 0, strikes: 0 };
    if (!servers.has(url))
      servers.set(url, {
        url,
        state: 'unchecked',
        links: new Set(),
        isChecking: false,
        usedAt: Math.random(),
        ...counts,
      });
    return servers.get(url)!;
  }

  function choose(): void {
    const usual = [...(targets.own ? [targets.own] : []), ...targets.listed].map(serverAt);
    const wanted = usual.some(isFit) ? usual : [...usual, ...targets.spare.map(serverAt)];
    for (const server of all()) if (!wanted.includes(server) && server.links.size === 0) servers.delete(server.url);
  }

  function setState(server: Server, state: ServerState, why?: string): void {
    if (state !== server.state) deps.log(`${server.url} is ${state}${why ? `: ${why}` : ''}`);
    Object.assign(server, { state, why });
  }

  async function check(server: Server): Promise<void> {
    Object.assign(server, { isChecking: true, checkedAt: now });
    const { state, why, minor = server.minor } = await deps.check(server.url, server.state === 'ready');
    Object.assign(server, { isChecking: false, silence: 0, minor });
    if (state === 'ready') Object.assign(server, { passedAt: server.checkedAt, strikes: 0 });
    setState(server, state, why);
  }

  function listen(server: Server): void {
    const bytesRead = [...server.links].reduce((sum, link) => sum + link.bytesRead, 0);
    server.silence = server.isChecking && bytesRead <= server.bytesRead ? server.silence + 1 : 0;
    server.bytesRead = bytesRead;
    if (server.silence >= SILENT_TICKS && server.state !== 'failing') setState(server, 'silent');
  }

  /** Why its clients are better off elsewhere, if they are. A server that is stopping sends them away itself. */
  function whyLeave(server: Server): string | undefined {
    const own = servers.get(targets.own ?? '');
    // A kubelet must not be newer than its API server.
    if (own && isFit(own) && own.minor! > server.minor!) return "is older than this host's";
    const hasOther = all().some((other) => other !== server && isFit(other) && other.passedAt > server.passedAt);
    if (!hasOther) return undefined;
    if (server.state === 'silent') return 'is silent';
    return server.state === 'failing' && ++server.strikes >= FAILING_TICKS ? 'fails its check' : undefined;
  }

  return {
    setTargets(given) {
      targets = given;
      choose();
    },
    tick() {
      now += 1;
      all().forEach(listen);
      choose();
      const isUsed = (server: Server): boolean => server.links.size > 0 || server.url === targets.own;
      const isCalm = all().some(isFit) && all().every((server) => server.links.size === 0 || isFit(server));
      for (const server of all()) {
        const why = server.links.size > 0 && whyLeave(server);
        if (why) deps.log(`Closing ${server.links.size} connections to ${server.url}, which ${why}`);
        if (why) for (const link of server.links) link.destroy();
        const every = CHECK_TICKS[isCalm && !isUsed(server) ? 'idle' : 'busy'];
        if (!server.isChecking && now - server.checkedAt >= every) void check(server);
      }
    },
    candidates() {
      const rank = (server: Server): number => 2 * RANKS.indexOf(server.state) + Number(server.silence > 0);
      // A node keeps to one server, so that it has only one to check every second.
      const order = ({ state, url, usedAt }: Server): number =>
        state !== 'ready' ? usedAt : url === targets.own ? -uses : -usedAt;
      return all()
        .toSorted((a, b) => rank(a) - rank(b) || order(a) - order(b))
        .map(({ url }) => url);
    },
    attach(url, link) {
      const server = serverAt(url);
      server.links.add(link);
      server.usedAt = uses++;
      return () => void server.links.delete(link);
    },
    report: () => all().map(({ url, state, why }) => ({ url, state, why })),
  };
}
