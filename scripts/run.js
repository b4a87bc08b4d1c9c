import './install.js';

// A static import would be resolved before install.js has put the package in place.
export const { execaSync } = await import('execa');
