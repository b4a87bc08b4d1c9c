import { NodebootError } from '../../support/errors.ts';
import { quoted } from '../../support/text.ts';

export interface ImageReference {
  /** In full, as containerd names the image that the kubelet asks for. */
  name: string;
  registry: string;
  repository: string;
  /** A tag, or a digest. */
  target: string;
}

const REFERENCE = /^([^@]+?)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[\da-f]{64}))?$/;

export function parseReference(text: string): ImageReference {
  const [, path = '', tag = 'latest', digest] = REFERENCE.exec(text) ?? [];
  const [first = '', ...rest] = path.split('/');
  const isHost = rest.length > 0 && (/[.:]/.test(first) || first === 'localhost');
  const registry = isHost && first !== 'index.docker.io' ? first : 'docker.io';
  const parts = isHost ? rest : [first, ...rest];
  const isValid = /^[\w.:[\]-]+$/.test(registry) && URL.canParse(`https://${registry}`) && text.length < 500;
  if (!isValid || !parts.every((part) => /^[a-z\d]([a-z\d._-]*[a-z\d])?$/.test(part))) {
    const hint = 'Write it as REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:HEX, with the name in lower case.';
    throw new NodebootError('CONFIG_INVALID', `${quoted(text)} is not the name of an image`, hint);
  }
  const repository = [...(registry === 'docker.io' && parts.length === 1 ? ['library'] : []), ...parts].join('/');
  const name = `${registry}/${repository}${digest ? `@${digest}` : `:${tag}`}`;
  return { name, registry, repository, target: digest ?? tag };
}
