import type { Fields } from './data.ts';

/** A whole Kubernetes object, as it is sent to an API server. */
export interface ApiObject extends Fields {
  apiVersion: string;
  kind: string;
  metadata: Fields & { name: string; namespace?: string };
}

/** An object in kube-system. */
export const systemObject = (apiVersion: string, kind: string, name: string, body: Fields = {}): ApiObject => ({
  apiVersion,
  kind,
  ...body,
  metadata: { name, namespace: 'kube-system', ...(body.metadata as Fields | undefined) },
});

/** Such as `ConfigMap/kube-system/coredns`. */
export const objectName = ({ kind, metadata }: ApiObject): string =>
  [kind, metadata.namespace, metadata.name].filter(Boolean).join('/');
