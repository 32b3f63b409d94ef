import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll } from '@jest/globals';
import type { ConfigInput } from '../../contract/config.ts';
import { writeFiles } from './git.ts';
import { startGithub, type Github } from './github.ts';
import type { Sandbox } from './sandbox.ts';
import { useInProcessSite, useSite, type HostOptions } from './site.ts';
import { linesOf } from './wait.ts';

interface Options extends Omit<HostOptions, 'config'> {
  hasTls?: boolean;
  /** Default: the App is the one source. */
  config?: (github: Github) => ConfigInput | Promise<ConfigInput>;
}

/** A site whose worker has a source for a stand-in GitHub, and whose user has a login there of their own. */
export const useManagedSite = (options: Options & { hasWorker?: boolean } = {}) => withGithub(useSite, options);
/** The same, with the host in this process. */
export const useManagedInProcessSite = (options: Options = {}) => withGithub(useInProcessSite, options);

function withGithub<Site extends Pick<Sandbox, 'root' | 'env' | 'path'>>(
  use: (options: HostOptions) => Site,
  { hasTls, config, ...options }: Options,
) {
  let github: Github;
  let hostsToken = '';
  afterAll(() => github.close());
  const site = use({
    ...options,
    async config() {
      github = await startGithub(site.path('forge'), { hasTls });
      hostsToken = github.personalToken();
      const helper = `!echo asked >>'${asked}'; echo username=me; echo password=${hostsToken}; :`;
      writeFiles(site.root, {
        'user/.gitconfig': `[user]\nname = Test User\nemail = user@example.com\n[credential]\nhelper = "${helper}"\n`,
      });
      const trusting = ['GIT_SSL_CAINFO', 'SSL_CERT_FILE', 'NODE_EXTRA_CA_CERTS'];
      if (hasTls) for (const name of trusting) site.env[name] = github.certificate;
      return (await config?.(github)) ?? { credentials: [{ host: github.host, app: github.app }] };
    },
  });
  const asked = site.path('asked');
  return {
    site,
    github: () => github,
    hostsToken: () => hostsToken,
    /** How often the user's own credential helper has been called. */
    hostHelperCalls: () => linesOf(asked).length,
  };
}

/** The files below a folder that hold any of these texts. */
export function filesHolding(folder: string, texts: string[]): string[] {
  if (!existsSync(folder)) return [];
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map(({ parentPath, name }) => join(parentPath, name));
  return paths.filter((path) => texts.some((text) => readFileSync(path).includes(text)));
}
