/** Files that have not changed for this long are taken to be whole, and all there. */
export const SETTLE_MS = 300;
