import type { Run } from '../engine/run.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import { PROBES, type ProbeName } from '../registry/probes.ts';
import type { ErrorCode } from '../support/error-codes.ts';
import { NodebootError } from '../support/errors.ts';
import { silentReporter } from '../support/reporter.ts';
import { withAbort } from '../support/waiting.ts';
import { causeProbes, diagnose, isCause, mayBreak } from './diagnose.ts';
import { type Subject, readSubject } from './subject.observe.ts';

/** Those of a control plane's own API server, where it has one. */
const OF_API_SERVER: ErrorCode[] = [
  'API_UNREACHABLE',
  'API_NOT_READY',
  'API_BAD_REPLY',
  'TLS_UNTRUSTED',
  'ETCD_UNAVAILABLE',
];

/** The probe that would see what an error reports. */
function symptomOf({ code, message }: NodebootError, { pods }: Subject): ProbeName | undefined {
  if (code === 'KUBELET_EXITED') return 'kubelet';
  if (code === 'KUBELET_SILENT' || code === 'NODE_NOT_READY') return 'node';
  if (code === 'CONTROL_PLANE_FAILED')
    return new RegExp(COMPONENTS.join('|')).exec(message)?.[0] as ProbeName | undefined;
  return OF_API_SERVER.includes(code) && pods['kube-apiserver'] ? 'node' : undefined;
}

/** The error, and its cause if a probe of something that it depends on finds one. It runs past the deadline, and before any undo. */
export async function explainFailure(outer: Run, error: NodebootError): Promise<NodebootError> {
  const subject = await readSubject(outer.host.target);
  const symptom = symptomOf(error, subject);
  if (!symptom) return error;
  const position = (probe: ProbeName): number => PROBES.findIndex(({ name }) => name === probe);
  const rows = causeProbes(subject).filter(({ name }) => position(name) < position(symptom) || name === 'certificates');
  const found = await withAbort(undefined, (signal) =>
    diagnose({ ...outer, signal, reporter: silentReporter }, subject, rows),
  );
  const breaksIndirectly = (name: ProbeName): boolean =>
    found.some((other) => other.causedBy === name && mayBreak(other, symptom));
  const cause = found.find(
    (item) => isCause(item) && !item.isTransient && (mayBreak(item, symptom) || breaksIndirectly(item.name)),
  );
  // The endpoint's probe would only repeat an error about the connection to it.
  if (!cause || (cause.name === 'endpoint' && OF_API_SERVER.includes(error.code))) return error;
  const message = `${error.message}\nThe cause: ${cause.observed}`;
  return new NodebootError(error.code, message, cause.hint ?? error.hint, { cause: error });
}
