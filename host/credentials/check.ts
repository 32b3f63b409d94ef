import { invalidConfig, type Config } from '../../contract/config.ts';
import { messageOf } from '../../contract/failure.ts';
import { normalizeHost } from '../../contract/forge.ts';
import type { Environment } from '../../system/home.ts';
import { readPrivateKey } from './app.ts';
import { readToken } from './tokens.ts';

const MIN_OWNER_TOKEN_CHARACTERS = 16;

/**
 * Checks the private keys and owner tokens that a configuration refers to, and returns each owner's gateway token.
 * Forge tokens are not checked: one may be provided later, and until then only the launches that need it fail.
 */
export async function checkCredentials(config: Config, env: Environment, file: string): Promise<Map<string, string>> {
  const failField = (field: string) => (error: unknown) => {
    throw invalidConfig(file, `${field} ${messageOf(error)}`);
  };
  const hosts = config.credentials.map(({ host }) => normalizeHost(host));
  for (const [index, { app, host }] of config.credentials.entries()) {
    if (hosts.indexOf(normalizeHost(host)) < index) failField(`credentials.${index}.host`)('has a source already.');
    if (app) await readPrivateKey(app.privateKeyFile).catch(failField(`credentials.${index}.app.privateKeyFile`));
  }

  const owners = new Map<string, string>();
  for (const [owner, source] of Object.entries(config.owners)) {
    const field = `owners.${owner}.${Object.keys(source).join()}`;
    const token = await readToken(source, env).catch(failField(field));
    if (token.length < MIN_OWNER_TOKEN_CHARACTERS)
      failField(field)(`holds fewer than ${MIN_OWNER_TOKEN_CHARACTERS} characters.`);
    if ([...owners.values()].includes(token)) failField(field)("holds another owner's token.");
    owners.set(owner, token);
  }
  return owners;
}
