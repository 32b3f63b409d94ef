import { LaunchFailure, toFailure } from '../../contract/failure.ts';
import { isUntrusted, type LaunchRequest } from '../../contract/request.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { proxyUrlOf } from '../proxy/policy.ts';
import { lastRun, type LaunchRecord } from '../records/record.ts';
import { findAgent } from './catalogue.ts';
import { agentEnvironment } from './invocation.ts';
import { proxiedAccess, type ProxiedAccess } from './models/access.ts';

/** How the agent of a request would reach its model. Throws if it cannot go through the launch proxy. */
export function modelAccessFor(
  { config, env }: WorkerSettings,
  request: LaunchRequest,
  { proxyUrl = '', seed = '' } = {},
): ProxiedAccess {
  const agent = findAgent(config, request.agent);
  const agentEnv = agentEnvironment(agent, env, isUntrusted(request));
  return proxiedAccess(agent, { name: request.agent.name ?? '', agentEnv, workerEnv: env, proxyUrl, seed });
}

/** The same for a launch's latest run. Undefined if that run has no proxy. */
export function modelAccessOf(settings: WorkerSettings, record: LaunchRecord): ProxiedAccess | undefined {
  const [proxyUrl, { id, request }] = [proxyUrlOf(record), lastRun(record)];
  try {
    return proxyUrl === undefined ? undefined : modelAccessFor(settings, request, { proxyUrl, seed: id });
  } catch (error) {
    // The request was valid for the worker that admitted it. This one was started with other variables or settings.
    const { message, hint } = toFailure(error);
    throw new LaunchFailure('AGENT_AUTH_FAILED', message, { hint });
  }
}

/** The routes for a launch's proxy. If this worker lacks the key, a proxy that is running keeps those that it has. */
export function modelRoutesOf(settings: WorkerSettings, record: LaunchRecord): ProxiedAccess['routes'] {
  try {
    return modelAccessOf(settings, record)?.routes ?? [];
  } catch {
    return [];
  }
}
