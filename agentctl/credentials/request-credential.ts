import { connect } from 'node:net';
import { createRpc } from '../../system/rpc.ts';
import { receive } from '../../system/messages.ts';
import type { Credential, Refusal, CredentialRequest } from '../protocol.ts';

/** Asks the launch's agentctl, from one of its children. Throws the reason for a refusal. */
export async function redeem(want: CredentialRequest): Promise<Credential> {
  const lease = process.env.SLIPWAY_LEASE;
  if (!lease) throw new Error('This process belongs to no launch with managed credentials.');
  const socket = connect(lease);
  const { call: ask, onMessage: hear } = createRpc(socket, {});
  receive(socket, hear);
  const answer = await ask('credential', want);
  socket.destroy();
  if (!answer) throw new Error('The launch is out of reach: it has ended, or a sandbox denies its socket.');
  const value = 'error' in answer ? { refusal: answer.error } : (answer.value as Credential | Refusal);
  if ('refusal' in value) throw new Error(value.refusal);
  return value;
}
