import type { Kind, Resource } from '../engine/resource.ts';
import { runtimePauseImage, withRuntime } from '../runtime/connection.ts';
import { NodebootError } from '../support/errors.ts';
import { RUN_FOLDER } from '../support/paths.ts';
import { runJob } from './run-job.apply.ts';

/** Proof that the runtime starts a pod. A runtime that cannot still answers, and on a drained node no other pod tries. */
export interface PodStart extends Resource {
  socket: string;
  cgroupDriver: string;
  /** For a runtime that does not say which is its own. */
  pauseImage?: string;
}

// The kubelet removes a pod that it does not know, and may get in between.
const ATTEMPTS = 4;

export const kind: Kind<PodStart> = {
  scope: 'host',
  async verify({ socket, cgroupDriver, pauseImage }, step) {
    const image = (await withRuntime(step, socket, runtimePauseImage)) ?? pauseImage;
    if (!image || !(await withRuntime(step, socket, (cri) => cri.hasImage(image)))) return;
    const folder = `${RUN_FOLDER}/pod-start`;
    const job = { name: 'nodeboot-pod-start', image, command: [], folder, logFolder: folder, cgroupDriver };
    let failure: string | undefined;
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      failure = await runJob(step, socket, job, 'started');
      if (!failure) return;
    }
    throw new NodebootError('SERVICE_ERROR', `A pod ${failure}`, "See the runtime's log.");
  },
};
