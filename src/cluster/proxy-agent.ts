import type { Agent } from 'node:http';
import { HttpsProxyAgent } from 'https-proxy-agent';

export const proxyAgent = (proxy: URL): Agent => new HttpsProxyAgent(proxy, { keepAlive: true });
