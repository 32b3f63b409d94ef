import { invalidConfig, type Config } from '../../contract/config.ts';
import { messageOf } from '../../contract/failure.ts';
import { plainHost } from '../../contract/forge.ts';
import type { Environment } from '../../system/home.ts';
import { readPrivateKey } from './app.ts';
import { readToken } from './tokens.ts';

const SHORTEST_OWNER_TOKEN = 16;

/**
 * Checks what a configuration leads to, and returns each owner's gateway token. A forge's token is not looked at: it
 * may be put in place later, and only the launches that need it fail meanwhile.
 */
export async function checkCredentials(config: Config, env: Environment, file: string): Promise<Map<string, string>> {
  const refuse = (field: string) => (error: unknown) => {
    throw invalidConfig(file, `${field} ${messageOf(error)}`);
  };
  const hosts = config.credentials.map(({ host }) => plainHost(host));
  for (const [at, { app, host }] of config.credentials.entries()) {
    if (hosts.indexOf(plainHost(host)) < at) refuse(`credentials.${at}.host`)('has a source already.');
    if (app) await readPrivateKey(app.privateKeyFile).catch(refuse(`credentials.${at}.app.privateKeyFile`));
  }

  const owners = new Map<string, string>();
  for (const [owner, source] of Object.entries(config.owners)) {
    const field = `owners.${owner}.${Object.keys(source).join()}`;
    const token = await readToken(source, env).catch(refuse(field));
    if (token.length < SHORTEST_OWNER_TOKEN) refuse(field)(`holds fewer than ${SHORTEST_OWNER_TOKEN} characters.`);
    if ([...owners.values()].includes(token)) refuse(field)("holds another owner's token.");
    owners.set(owner, token);
  }
  return owners;
}
