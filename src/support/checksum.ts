import { createHash } from 'node:crypto';

export const checksumOf = (text: string): string => createHash('sha256').update(text).digest('hex');
