import type { Documents } from '../../config/kinds.ts';

export type ResetSpec = NonNullable<Documents['ResetConfiguration']> & { kubeconfig?: string };

/** One thing that a reset does. `perform` gives false when it has warned and left the thing as it was. */
export interface Step {
  action: string;
  target: string;
  perform(): Promise<unknown>;
}
