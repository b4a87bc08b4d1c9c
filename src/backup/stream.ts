/** In place of a file: standard output for a new backup, and standard input for one that is read. */
export const STREAM = '-';
