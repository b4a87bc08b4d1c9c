// What a rollout can ask of each node in place of new settings. Only that of add-ons makes a revision.
import * as z from 'zod/mini';
import { COMPONENTS, isComponent } from '../manifests/static-pod.render.ts';
import type { Disruption } from './node-labels.ts';
import { describeStep, isForWorkers, rotationTaskSchema } from './rotation/steps.ts';

export const RESTARTABLE = [...COMPONENTS, 'kubelet', 'containerd'] as const;

/** It has one of these fields. */
export const taskSchema = z.object({
  restart: z.optional(z.enum(RESTARTABLE)),
  reboot: z.optional(z.enum(['always', 'if-required'])),
  /** The change has nothing but add-ons, so no node is asked for anything. */
  addons: z.optional(z.literal(true)),
  /** One step of a key's rotation. */
  rotate: z.optional(rotationTaskSchema),
  // It becomes part of a URL and of a path.
  containerdVersion: z.optional(z.string().check(z.regex(/^\d+\.\d+\.\d+(-[\w.-]{1,100})?$/))),
});

export type Task = z.infer<typeof taskSchema>;

export const isForControlPlanes = (task: Task | undefined): boolean =>
  task?.rotate ? !isForWorkers(task.rotate) : isComponent(task?.restart ?? '');

/** An API server is restarted with its etcd. */
export const restartedWith = (name: string): string[] => (name === 'etcd' ? [name, 'kube-apiserver'] : [name]);

/** Pods outlive a restart of containerd, but would keep the old version's shims. */
export function disruptionOfTask({ reboot, containerdVersion }: Task): Disruption {
  if (reboot) return { drain: 'it reboots' };
  return containerdVersion ? { drain: `its containerd goes to ${containerdVersion}` } : {};
}

export function describeTask({ restart, reboot, containerdVersion, addons, rotate }: Task): string {
  if (rotate) return describeStep(rotate);
  if (addons) return 'add-ons';
  if (reboot) return reboot === 'always' ? 'a reboot' : 'a reboot where it is required';
  return restart ? `a restart of ${restart}` : `containerd ${containerdVersion}`;
}

/** The name under which the coordinator and the node both hold the disruption lock, so that it outlasts the node's process. */
export const rebootHolder = (nodeName: string): string => `the reboot of ${nodeName}`;
