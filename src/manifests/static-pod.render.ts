import { type Fields, compareText, lastByKey } from '../support/data.ts';
import { MANIFESTS_FOLDER } from '../support/paths.ts';
import { type ControlPlane, type Extras, type HostMount, minorOf } from './cluster.ts';
import { imageOf } from './images.ts';

/** In the order in which they depend on each other. */
export const COMPONENTS = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler'] as const;
export type Component = (typeof COMPONENTS)[number];

export const isComponent = (name: string): name is Component => (COMPONENTS as readonly string[]).includes(name);

/** Of a component, or of any other static pod of nodeboot's. */
export const manifestPath = (name: string): string => `${MANIFESTS_FOLDER}/${name}.yaml`;

/** Where a component says how it is. */
export interface Health {
  scheme: 'HTTP' | 'HTTPS';
  host?: string;
  port: number;
  live: string;
  ready?: string;
  /** The liveness path, unless given. */
  started?: string;
}

export interface PodParts {
  /** A flag whose value is undefined is left out. */
  flags: Record<string, string | undefined>;
  extras: Extras;
  env?: Fields[];
  /** In the order in which they are mounted. */
  mounts: HostMount[];
  health: Health;
  requests: Record<string, string>;
  annotations?: Record<string, string>;
}

export function staticPod(node: ControlPlane, name: Component, parts: PodParts): Fields {
  const { cluster, startupSeconds = 240 } = node;
  const { health, mounts, extras } = parts;
  const namesPort = minorOf(cluster) >= 34;
  const probe = (path: string, timing: Fields): Fields => ({
    httpGet: { scheme: health.scheme, host: health.host, port: namesPort ? 'probe-port' : health.port, path },
    timeoutSeconds: 15,
    ...timing,
  });
  const slow = { initialDelaySeconds: 10, periodSeconds: 10 };
  const env = byName(lastByKey([...(parts.env ?? []), ...(extras.extraEnvs ?? [])], (item) => String(item.name)));

  const container = {
    name,
    image: imageOf(cluster, name),
    imagePullPolicy: 'IfNotPresent',
    command: [name, ...commandLine(parts)],
    ...(env.length > 0 && { env }),
    ...(namesPort && { ports: [{ name: 'probe-port', containerPort: health.port, protocol: 'TCP' }] }),
    resources: { requests: parts.requests },
    startupProbe: probe(health.started ?? health.live, {
      ...slow,
      failureThreshold: Math.ceil(startupSeconds / slow.periodSeconds),
    }),
    livenessProbe: probe(health.live, { ...slow, failureThreshold: 8 }),
    ...(health.ready && { readinessProbe: probe(health.ready, { periodSeconds: 1, failureThreshold: 3 }) }),
    volumeMounts: mounts.map((mount) => ({
      name: mount.name,
      mountPath: mount.mountPath,
      ...(mount.readOnly && { readOnly: true }),
    })),
  };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name,
      namespace: 'kube-system',
      labels: { component: name, tier: 'control-plane' },
      ...(parts.annotations && { annotations: parts.annotations }),
    },
    spec: {
      containers: [container],
      hostNetwork: true,
      priority: 2_000_001_000,
      priorityClassName: 'system-node-critical',
      securityContext: { seccompProfile: { type: 'RuntimeDefault' } },
      volumes: byName(mounts).map((mount) => ({
        name: mount.name,
        hostPath: { path: mount.hostPath, type: mount.pathType ?? '' },
      })),
    },
  };
}

/** Mounts a folder of the host at the same path. */
export function hostFolder(name: string, path: string, readOnly = true): HostMount {
  return { name, hostPath: path, mountPath: path, readOnly, pathType: 'DirectoryOrCreate' };
}

export const byName = <T extends { name?: unknown }>(items: T[]): T[] =>
  items.toSorted((a, b) => compareText(String(a.name), String(b.name)));

// The sort is stable: the order of a repeated flag can matter, as with --service-account-issuer.
function commandLine({ flags, extras: { extraArgs = [] } }: PodParts): string[] {
  const defaults = Object.entries(flags).flatMap(([name, value]) =>
    value === undefined || extraArgs.some((arg) => arg.name === name) ? [] : [{ name, value }],
  );
  return byName([...defaults, ...extraArgs]).map(({ name, value }) => `--${name}=${value}`);
}
