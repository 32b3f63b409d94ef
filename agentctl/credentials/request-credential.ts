import { connect } from 'node:net';
import { createRpc } from '../../system/rpc.ts';
import { receive } from '../../system/messages.ts';
import type { Credential, Refusal, CredentialRequest } from '../protocol.ts';

/**
 * Requests a credential from the launch's agentctl. Runs in a process of the launch. If the request is refused, throws
 * an error with the reason.
 */
export async function requestCredential(request: CredentialRequest): Promise<Credential> {
  const socketPath = process.env.SLIPWAY_LEASE;
  if (!socketPath)
    throw new Error('SLIPWAY_LEASE is not set, so this process is not part of a launch with managed credentials.');
  const socket = connect(socketPath);
  const { call, onMessage } = createRpc(socket, {});
  receive(socket, onMessage);
  const response = await call('credential', request);
  socket.destroy();
  if (!response) throw new Error('The launch is out of reach: it has ended, or a sandbox denies access to its socket.');
  const value = 'error' in response ? { refusal: response.error } : (response.value as Credential | Refusal);
  if ('refusal' in value) throw new Error(value.refusal);
  return value;
}
