// The steps of a rotation. Each is a rollout, and begins only when every node has finished the one before.
import * as z from 'zod/mini';

export const KEY_NAMES = ['encryption-key', 'service-account-key', 'ca'] as const;
export type KeyName = (typeof KEY_NAMES)[number];

/**
 * The three passes are `trust`, `use` with `renew`, and `drop`. In `offer` each node makes its checks, and each control
 * plane makes the key pair that the new keys are sealed to. `renew` replaces what the old key has signed or encrypted,
 * which needs every control plane to use the new one. `erase` is for etcd's files.
 */
export const STEPS = ['offer', 'trust', 'use', 'renew', 'drop', 'erase'] as const;
export type Step = (typeof STEPS)[number];

export const rotationTaskSchema = z.object({
  what: z.enum(KEY_NAMES),
  id: z.string().check(z.regex(/^[\da-f]{8}$/)),
  step: z.enum(STEPS),
  /** The public parts of the new keys, by name. Empty until all control planes have made their offer. */
  shown: z.record(z.string(), z.string()),
  /** The workers that it goes on without. */
  givenUp: z.array(z.string()),
});

export type RotationTask = z.infer<typeof rotationTaskSchema>;

const stepsOf = (what: KeyName): Step[] => STEPS.filter((step) => step !== 'erase' || what === 'encryption-key');

/** Begins with `step` itself. */
export const stepsLeft = ({ what, step }: Pick<RotationTask, 'what' | 'step'>): Step[] =>
  stepsOf(what).filter((item) => STEPS.indexOf(item) >= STEPS.indexOf(step));

export const isLastStep = ({ what, step }: Pick<RotationTask, 'what' | 'step'>): boolean =>
  stepsOf(what).at(-1) === step;

export const isForWorkers = ({ what, step }: Pick<RotationTask, 'what' | 'step'>): boolean =>
  what === 'ca' ? step !== 'use' : what === 'service-account-key' && step === 'renew';

/** `taken` is a node's last step. */
export const hasTaken = (
  taken: { id?: string; step?: string } | undefined,
  { id, step }: Pick<RotationTask, 'id' | 'step'>,
): boolean => taken?.id === id && STEPS.indexOf(taken.step as Step) >= STEPS.indexOf(step);

const RENEWALS: Record<KeyName, string> = {
  'encryption-key': 'write every encrypted object again',
  'service-account-key': "replace the pods' tokens",
  ca: "replace the kubelets' certificates",
};

export function describeStep({ what, step }: Pick<RotationTask, 'what' | 'step'>): string {
  const texts = {
    offer: 'check the nodes',
    trust: 'trust both',
    use: 'use the new',
    renew: RENEWALS[what],
    drop: 'drop the old',
    erase: "erase the old values from etcd's files",
  };
  return `rotate ${what}: ${texts[step]}`;
}

export const newCertificateKey = (file: string): string =>
  `The certificate key is new, since earlier backups hold the old one. User-data for control planes needs the one in ${file}.`;
