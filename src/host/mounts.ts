/** The mount points in /proc/self/mountinfo, in the order in which they were mounted. */
export function parseMountPoints(mountinfo: string): string[] {
  return mountinfo.split('\n').flatMap((line) => {
    const path = line.split(' ')[4];
    if (!path?.startsWith('/')) return [];
    // The kernel writes a space, tab, newline or backslash in a path as three octal digits.
    return [path.replaceAll(/\\([0-7]{3})/g, (_, code: string) => String.fromCharCode(parseInt(code, 8)))];
  });
}

/** The mount points at or below a real path, in an order in which they can be unmounted. */
export const mountsBelow = (mountinfo: string, path: string): string[] =>
  parseMountPoints(mountinfo)
    .filter((mount) => mount === path || mount.startsWith(`${path}/`))
    .reverse();
