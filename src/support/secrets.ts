const MASK = '<redacted>';

const PATTERNS: [RegExp, string][] = [
  [/-----BEGIN ([A-Z ]*PRIVATE KEY)-----[^]*?(-----END \1-----|$)/g, MASK],
  [/(AGE-SECRET-KEY-)[\w-]+/gi, `$1${MASK}`],
  // A bootstrap token keeps its ID, which is public and tells tokens apart.
  [/(?<![a-z0-9.])([a-z0-9]{6})\.[a-z0-9]{16}(?![a-z0-9-]|\.[a-z])/gi, `$1.${MASK}`],
  [/^([-+ ]?[ \t]*(?:client-key-data|token|password|certificateKey):[ \t]+)\S.*$/gm, `$1${MASK}`],
  // In containerd's config and its hosts.toml.
  [/^([-+ ]?[ \t]*(?:password|auth|identitytoken|authorization)[ \t]*=[ \t]*)["'{[].*$/gim, `$1${MASK}`],
  [/(:\/\/[^\s:/@]{0,256}:)[^\s/]{1,1024}@/g, `$1${MASK}@`],
];

/** Hides whatever has the shape of a token, a private key or a password. All progress, errors and diffs pass here. */
export const maskSecrets = (text: string): string =>
  PATTERNS.reduce((masked, [pattern, replacement]) => masked.replace(pattern, replacement), text);
