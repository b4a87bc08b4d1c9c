// Breaks a lab host, and checks what `status` makes of it.
import { eventually } from './lab.js';

export const manifest = (name) => `/etc/kubernetes/manifests/${name}.yaml`;

/** The `by` and `fix` of a breakage that is a sed script on one file. */
export const edit = (path, script, then = 'true') => ({
  by: `cp -p ${path} /root/saved && sed -i '${script}' ${path} && ${then}`,
  fix: `cp -p /root/saved /root/.back && mv /root/.back ${path} && ${then}`,
});

export const withFlag = (component, flag, then) =>
  edit(manifest(component), `s/^\\( *\\)- ${component}$/&\\n\\1- ${flag}/`, then);

export const frozen = (program) => ({
  by: `pkill -STOP -x ${program}`,
  fix: `pkill -CONT -x ${program}`,
});

const causesOf = ({ probes }) => probes.filter(({ outcome, causedBy }) => outcome === 'fail' && !causedBy);

/** Waits for a status that `accepts` takes. The failure of the wait shows the last one. */
async function untilStatus(host, what, accepts) {
  return eventually(what, async () => {
    const { json, exitCode } = await host.nodeboot('status');
    if (accepts(json)) return { ...json, exitCode };
    throw new Error(JSON.stringify(json.probes?.filter(({ outcome }) => outcome !== 'pass') ?? json, undefined, 1));
  });
}

/** Status also succeeds while a run is under way, which this waits out. */
export const untilHealthy = (host) =>
  untilStatus(host, `${host.name} to be healthy`, ({ ok, probes }) => ok && probes.every(({ name }) => name !== 'run'));

/** `probes` are all that may fail without being an echo, and `says` and `hint` are of the first of them. */
export async function assertNamed(t, host, { by, fix, probes, says, hint }) {
  await (typeof by === 'function' ? by() : host.sh(by));
  try {
    const isNamed = (status) =>
      String(causesOf(status).map(({ name }) => name)) === String(probes) && says.test(status.problems[0]);
    const status = await untilStatus(host, `${probes} to say ${says}`, isNamed);
    t.log(`${status.timings.total} ms: ${status.problems.join(' | ')}`);
    t.deepEqual([status.exitCode, status.error.code], [7, 'UNHEALTHY']);
    t.regex(status.error.hint, hint);
  } finally {
    if (fix) await (typeof fix === 'function' ? fix() : host.sh(fix));
  }
  if (fix) await untilHealthy(host);
}
