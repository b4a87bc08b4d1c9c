// The kernel's routes behind `ip`, `bridge` and `iptables`. As they do, it refuses a line whose link or entry is missing.
const TUNNEL = 'nodeboot.1';

const addressOn = (cidr) => ({ local: cidr.split('/')[0], prefixlen: Number(cidr.split('/')[1]), scope: 'global' });

export function fakeKernel({ addresses = ['10.0.0.1/24'], mtu = 1500, flags = ['UP'], foreign = [] } = {}) {
  const kernel = {
    links: [{ ifname: 'eth0', mtu, flags, addr_info: addresses.map(addressOn) }],
    routes: new Map(),
    neighbours: new Map(),
    forwarding: new Map(),
    rules: new Set(),
    hasVxlan: true,
    /** Each line that has changed something, and each program that was started. */
    changes: [],
    started: [],
  };
  const tunnel = () => kernel.links.find(({ ifname }) => ifname === TUNNEL);
  const need = (is, message) => is || raise(message);
  const LINES = [
    [/^address show$/, () => kernel.links],
    [
      /^route show table all$/,
      () => [...foreign, ...[...kernel.routes.values()].map((r) => ({ ...r, protocol: '210' }))],
    ],
    [/^route show table all proto 210$/, () => [...kernel.routes.values()]],
    [/^neigh show nud permanent$/, () => [...kernel.neighbours].map(([dst, lladdr]) => ({ dst, lladdr, dev: TUNNEL }))],
    [/^fdb show dev nodeboot\.1$/, () => [...kernel.forwarding].map(([mac, dst]) => ({ mac, dst }))],
    [
      /^route replace unreachable (\S+) proto 210 ?$/,
      (dst) => void kernel.routes.set(dst, { dst, type: 'unreachable' }),
    ],
    [
      /^route replace (\S+) proto 210 via (\S+) dev (eth0|nodeboot\.1(?= onlink))(?: onlink)?$/,
      (dst, gateway, dev) => void kernel.routes.set(dst, { dst, gateway, dev }),
    ],
    [/^route del (?:unreachable )?(\S+) proto 210$/, (dst) => void need(kernel.routes.delete(dst), 'No such process')],
    [
      /^neigh replace (\S+) dev nodeboot\.1 lladdr (\S+) nud permanent$/,
      (dst, mac) => void kernel.neighbours.set(dst, mac),
    ],
    [/^neigh del (\S+) dev nodeboot\.1$/, (dst) => void need(kernel.neighbours.delete(dst), 'No such file')],
    [/^fdb replace (\S+) dev nodeboot\.1 self dst (\S+)$/, (mac, dst) => void kernel.forwarding.set(mac, dst)],
    [/^fdb del (\S+) dev nodeboot\.1 self$/, (mac) => void need(kernel.forwarding.delete(mac), 'No such file')],
    [
      /^link add nodeboot\.1 address (\S+) mtu (\d+) type vxlan id 1 local (\S+) dstport 4789 nolearning noudpcsum$/,
      (address, size, local) => {
        need(kernel.hasVxlan, 'Error: Unknown device type.') && need(!tunnel(), 'File exists');
        const linkinfo = { info_data: { [local.includes(':') ? 'local6' : 'local']: local } };
        kernel.links.push({ ifname: TUNNEL, address, mtu: Number(size), flags: [], linkinfo, addr_info: [] });
      },
    ],
    [
      /^address add (\S+) dev nodeboot\.1(?: nodad)?$/,
      (address) => void tunnel().addr_info.push(addressOn(`${address}/32`)),
    ],
    [/^link set nodeboot\.1 up$/, () => void tunnel().flags.push('UP')],
    [
      /^link del nodeboot\.1$/,
      () => {
        kernel.links = kernel.links.filter((link) => link !== tunnel());
        for (const [dst, { dev }] of kernel.routes) if (dev === TUNNEL) kernel.routes.delete(dst);
        for (const table of [kernel.neighbours, kernel.forwarding]) table.clear();
      },
    ],
  ];

  function runBatch(program, input) {
    const [stdout, stderr] = [[], []];
    for (const line of input.trimEnd().split('\n')) {
      try {
        const [pattern, act] = LINES.find(([known]) => known.test(line)) ?? raise(`Unknown line: ${line}`);
        need(line.startsWith('fdb') === (program === 'bridge'), 'Object is unknown');
        need(tunnel() || !line.includes(TUNNEL) || line.startsWith('link add'), `Cannot find device "${TUNNEL}"`);
        const shown = act(...pattern.exec(line).slice(1));
        if (shown) stdout.push(JSON.stringify(shown));
        else kernel.changes.push(line);
      } catch (error) {
        stderr.push(error.message, 'Command failed -:1');
      }
    }
    return { exitCode: stderr.length > 0 ? 1 : 0, stdout: stdout.join('\n'), stderr: stderr.join('\n') };
  }

  function runIptables(program, [, , table, verb, ...words]) {
    const rule = `${program} ${table} ${words.join(' ')}`;
    const isThere = verb === '-A' ? kernel.rules.add(rule) : kernel.rules[verb === '-D' ? 'delete' : 'has'](rule);
    return { exitCode: isThere ? 0 : 1, stdout: '', stderr: isThere ? '' : 'iptables: Bad rule' };
  }

  kernel.programs = ['ip', 'bridge', 'iptables', 'ip6tables'];
  kernel.exec = {
    which: async (program) => (kernel.programs.includes(program) ? `/usr/sbin/${program}` : undefined),
    async run(program, args, { input } = {}) {
      kernel.started.push(program);
      if (!kernel.programs.includes(program)) return { stdout: '', stderr: 'not found', startError: 'ENOENT' };
      return program.endsWith('tables') ? runIptables(program, args) : runBatch(program, input);
    },
  };
  /** As `RANGE via ADDRESS on LINK`, without the one that ends at this host. */
  kernel.table = () =>
    [...kernel.routes.values()]
      .flatMap(({ dst, gateway, dev }) => (gateway ? `${dst} via ${gateway} on ${dev}` : []))
      .sort();
  return kernel;
}

function raise(message) {
  throw new Error(message);
}
