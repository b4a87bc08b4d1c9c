import { type Cri, CriError } from '../../host/cri/cri.ts';
import { NotYet } from '../../support/errors.ts';
import type { Context } from '../run.ts';

/** Runs `work` with a client of the container runtime. A call that fails is a `NotYet`. */
export async function withRuntime<T>({ host }: Context, socket: string, work: (cri: Cri) => Promise<T>): Promise<T> {
  const cri = await host.cri(socket);
  try {
    return await work(cri);
  } catch (error) {
    if (!(error instanceof CriError)) throw error;
    throw new NotYet(
      'PREFLIGHT_FAILED',
      `[CRI] The container runtime at ${socket} failed: ${error.message}`,
      "Look at the runtime's log.",
    );
  } finally {
    cri.close();
  }
}
