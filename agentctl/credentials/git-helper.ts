import { redeem } from './request-credential.ts';

const MOST_CHARACTERS = 64 * 1024;

/** Git's credential protocol: what to print for an action, given git's description on standard input. */
export async function gitCredential(action: string | undefined, input: AsyncIterable<unknown>): Promise<string> {
  if (action !== 'get' && action !== 'erase') return '';
  let description = '';
  for await (const chunk of input) {
    description += String(chunk);
    if (description.length > MOST_CHARACTERS) throw new Error('What git asked for is too long.');
  }
  const field = (name: string) =>
    description
      .split('\n')
      .findLast((line) => line.startsWith(`${name}=`))
      ?.slice(name.length + 1) ?? '';
  const url = `${field('protocol')}://${field('host')}/${field('path')}`;
  const { username, token } = await redeem(action === 'get' ? { url } : { url, rejected: field('password') });
  return `username=${username}\npassword=${token}\n`;
}
