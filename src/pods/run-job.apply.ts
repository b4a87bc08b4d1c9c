import type { Run } from '../engine/run.ts';
import { type Cri, CriError, type Job } from '../host/cri/cri.ts';
import { POLL_MS, withRuntime } from '../runtime/connection.ts';
import { sleep } from '../support/waiting.ts';
import { readExitLog } from './logs.observe.ts';
import { removePods } from './stop-pod.apply.ts';

/** Runs a job, and gives why it failed, if it did. A kubelet that is running removes the pod within seconds. */
export async function runJob(
  run: Run,
  socket: string,
  job: Job,
  until: 'started' | 'ended' = 'ended',
): Promise<string | undefined> {
  const { name, logFolder } = job;
  const start = (cri: Cri): Promise<string | CriError> =>
    cri.startJob(job).catch((error: unknown) => (error instanceof CriError ? error : Promise.reject(error as Error)));
  await run.host.target.removeTree(logFolder);
  await run.host.target.makeFolder(logFolder, 0o700);
  try {
    const id = await withRuntime(run, socket, start);
    if (id instanceof CriError) return `did not start: ${id.message}`;
    if (until === 'started') return undefined;
    for (; ; await sleep(POLL_MS, run.signal)) {
      const exit = await withRuntime(run, socket, (cri) => cri.containerExit(id));
      if (!exit?.finishedAt) continue;
      if (exit.exitCode === 0) return undefined;
      return `exited with code ${exit.exitCode}: ${(await readExitLog(run, exit)).cause}`;
    }
  } finally {
    await removePods(run, socket, [name]);
  }
}
