import { type Container, type Pod, isSidecar } from '../../kube/pod-objects.ts';
import { parseDuration } from '../../support/duration.ts';

/** How one run of a container goes. */
export interface Script {
  runMs: number;
  exitCode: number;
  reason?: string;
  /** How long it takes to stop when asked. */
  stopMs: number;
}

const POD_ANNOTATION = 'nodeboot/run';
const CONTAINER_ANNOTATION = 'run.nodeboot/';

/** The script that a pod's annotations give a container's run number `attempt`, or what is wrong with them. */
export function scriptOf(pod: Pod, container: Container, attempt: number): Script | { problem: string } {
  const annotations = pod.metadata.annotations ?? {};
  const isInit = !pod.spec.containers.includes(container);
  const own = CONTAINER_ANNOTATION + container.name;
  const key = isInit || own in annotations ? own : POD_ANNOTATION;
  const defaultRunMs = isInit && !isSidecar(pod.spec, container) ? 0 : Infinity;

  const text = (annotations[key] ?? '').replace(/;\s*$/, '');
  const runs = text.split(';').map((run) => parseRun(run, defaultRunMs));
  const problem = runs.find((run) => typeof run === 'string');
  if (problem) return { problem: `The annotation ${key} ${problem}` };
  return runs[Math.min(attempt, runs.length - 1)] as Script;
}

function parseRun(text: string, defaultRunMs: number): Script | string {
  const given: Partial<Script> = {};
  for (const word of text.split(/[\s,]+/).filter(Boolean)) {
    const [, key, value = ''] = /^(\w+)=(.+)$/.exec(word) ?? [];
    const ms = value === 'forever' ? Infinity : parseDuration(value);
    if (key === 'for' && ms !== undefined) given.runMs = ms;
    else if (key === 'stop' && ms !== undefined) given.stopMs = ms;
    else if (key === 'exit' && /^\d+$/.test(value) && Number(value) < 256) given.exitCode = Number(value);
    else if (key === 'reason' && /^\w{1,63}$/.test(value)) given.reason = value;
    else {
      return `holds ${JSON.stringify(word.slice(0, 80))}; expected for=DURATION, exit=0..255, reason=WORD or stop=DURATION`;
    }
  }
  return { runMs: given.exitCode === undefined ? defaultRunMs : 0, exitCode: 0, stopMs: 0, ...given };
}
