/** The words that start this same nodeboot: the executable alone, or Node.js and the bundle. */
export async function ownCommand(): Promise<string[]> {
  const { isSea } = await import('node:sea');
  return isSea() ? [process.execPath] : [process.execPath, ...process.execArgv, process.argv[1] ?? ''];
}
