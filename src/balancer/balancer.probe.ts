import { type Observation, type Probing, failing, healthy, unclear, warning } from '../health/probe.ts';
import { BALANCER_ENDPOINT, BALANCER_SERVER } from '../support/balancer-address.ts';
import { BALANCER_FILE } from '../support/paths.ts';
import { someOf } from '../support/text.ts';
import { BALANCER_SERVICE, readBalancerReport } from './record.ts';

/** Nothing on a node that reaches its cluster in another way. */
export async function probeBalancer({ host, subject }: Probing): Promise<Observation[]> {
  if (subject.identity?.access.server !== BALANCER_SERVER) return [];
  const initSystem = await host.initSystem();
  const [status, report] = await Promise.all([initSystem?.status(BALANCER_SERVICE), readBalancerReport(host.target)]);
  const more = { watch: [BALANCER_FILE] };
  if (!status?.pid) {
    const start =
      initSystem?.kind === 'openrc' ? `rc-service ${BALANCER_SERVICE} start` : `systemctl start ${BALANCER_SERVICE}`;
    const hint = status?.exists ? `Run '${start}', and see its log if it exits.` : `${subject.runAgain}.`;
    return [failing('The balancer is not running, so this node is cut off from its cluster', hint, more)];
  }
  const servers = report?.pid === status.pid ? report.servers.filter(({ state }) => state !== 'unchecked') : [];
  if (servers.length === 0 && report?.servers.length !== 0)
    return [unclear('The balancer has yet to check its servers', undefined, more)];
  const ready = servers.filter(({ state }) => state === 'ready').map(({ url }) => new URL(url).host);
  const others = someOf(
    servers.flatMap(({ url, state, why }) => (state === 'ready' ? [] : (why ?? `${url} is ${state}`))),
    3,
  );
  if (ready.length === 0) {
    const hint =
      "Run 'nodeboot status' on a control plane. If all have new addresses, run this node's join command with one of them.";
    return [
      failing(`The balancer has no API server that is ready. ${others || 'It knows of none'}`, hint, {
        ...more,
        isTransient: true,
      }),
    ];
  }
  const observed = `${BALANCER_ENDPOINT} leads to ${ready.sort().join(', ')}`;
  return [
    others
      ? warning(
          `${observed}, and leaves others out: ${others}`,
          'Check those control planes, and the way to them.',
          more,
        )
      : healthy(observed, undefined, more),
  ];
}
