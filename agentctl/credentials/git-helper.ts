import { requestCredential } from './request-credential.ts';

const MAX_CHARACTERS = 64 * 1024;

/**
 * Implements git's credential helper protocol. Reads git's description of the credential from `input`, and returns what
 * to print.
 */
export async function gitCredential(action: string | undefined, input: AsyncIterable<unknown>): Promise<string> {
  if (action !== 'get' && action !== 'erase') return '';
  let description = '';
  for await (const chunk of input) {
    description += String(chunk);
    if (description.length > MAX_CHARACTERS)
      throw new Error(`Git's credential request is longer than ${MAX_CHARACTERS} characters.`);
  }
  const field = (name: string) =>
    description
      .split('\n')
      .findLast((line) => line.startsWith(`${name}=`))
      ?.slice(name.length + 1) ?? '';
  const url = `${field('protocol')}://${field('host')}/${field('path')}`;
  const { username, token } = await requestCredential(
    action === 'get' ? { url } : { url, rejected: field('password') },
  );
  return `username=${username}\npassword=${token}\n`;
}
