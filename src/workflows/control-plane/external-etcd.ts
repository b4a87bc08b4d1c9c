import type { ExternalEtcd } from '../../control-plane/cluster.ts';
import { NodebootError, messageOf } from '../../support/errors.ts';
import { type Finding, fail, pass, unknown } from '../../support/findings.ts';
import type { Run } from '../run.ts';

const CHECK = 'ExternalEtcdVersion';

/** An API server whose etcd does not answer says so only after 20 seconds, and not why. */
export async function checkExternalEtcd({ host, connect, signal }: Run, etcd: ExternalEtcd): Promise<Finding[]> {
  const urls = (etcd.httpEndpoints ?? etcd.endpoints).filter((url) => url.startsWith('https://'));
  if (urls.length === 0) return [unknown(CHECK, 'The external etcd is reached without TLS, and is not checked')];
  const read = async (path: string | undefined): Promise<string | undefined> => path && host.files.read(path);
  const [ca, certificate, key] = await Promise.all([etcd.caFile, etcd.certFile, etcd.keyFile].map(read));
  const ask = async (url: string): Promise<Finding> => {
    const api = connect({ server: new URL(url).origin, ca, certificate, key, direct: true });
    try {
      const { etcdserver } = await api.call<{ etcdserver?: string }>('GET', '/version', { signal });
      return pass(CHECK, `etcd ${etcdserver} answers at ${url}`);
    } catch (error) {
      if (!(error instanceof NodebootError) || signal.aborted) throw error;
      return fail(CHECK, messageOf(error), 'Check that etcd runs, and the endpoints and files in etcd.external.');
    } finally {
      api.close();
    }
  };
  const findings = await Promise.all(urls.map(ask));
  const answers = findings.some(({ outcome }) => outcome === 'pass');
  return findings.map((finding) => (answers && finding.outcome === 'fail' ? { ...finding, outcome: 'warn' } : finding));
}
