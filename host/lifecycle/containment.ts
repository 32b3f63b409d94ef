// Decides where a request runs, and refuses what its executor could not enforce.
import { CLOSED_NETWORK_HINT, type Config } from '../../contract/config.ts';
import { invalidRequest } from '../../contract/failure.ts';
import { secretsOf } from '../../contract/mcp.ts';
import { hasProxy, isNetworkClosed, profilesOf, type Profile } from '../../contract/profile.ts';
import { isUntrusted, type LaunchInput, type LaunchRequest } from '../../contract/request.ts';
import { quoted } from '../../contract/text.ts';
import { hasLimit } from '../../proxy/ledger.ts';
import { modelAccessFor } from '../agents/model-access.ts';
import { PROVIDERS } from '../agents/models/providers.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { findServers } from '../mcp/servers.ts';
import { budgetOf } from '../proxy/budget.ts';
import { findAboveCeiling } from '../proxy/policy.ts';

/** Gives an untrusted pull request the worker's `untrusted` executor, unless it names one. */
export function withDefaultExecutor<Request extends LaunchInput>(
  { untrusted }: Pick<Config, 'untrusted'>,
  request: Request,
): Request {
  const isDefaulted = request.executor === undefined && untrusted !== undefined && isUntrusted(request);
  return isDefaulted ? { ...request, executor: untrusted } : request;
}

/** Throws `INVALID_REQUEST` unless the executor can keep every limit that the request and the worker set. */
export function requireContainment(
  settings: WorkerSettings,
  request: LaunchRequest,
  profile = profilesOf(settings.config).get(request.executor ?? 'local'),
): void {
  const { config } = settings;
  const { executor = 'local' } = request;
  if (config.untrusted !== undefined && isUntrusted(request) && (profile === undefined || profile.type === 'ssh')) {
    throw invalidRequest(
      'executor',
      `${quoted(executor)} does not contain a pull request's code, and this worker allows that only for a trusted one.`,
      `Leave it out, for ${config.untrusted}. Or pass --trusted (trusted: true) if you trust the code.`,
    );
  }
  checkNetwork(request, profile);
  checkBudget(config, request, profile);
  if (hasProxy(profile)) checkKeys(settings, request);
}

function checkNetwork({ network, executor = 'local' }: LaunchRequest, profile: Profile | undefined): void {
  if (network && !isNetworkClosed(profile))
    throw invalidRequest(
      'network',
      `cannot be enforced on the executor ${executor}.`,
      `Add --executor sandbox. ${CLOSED_NETWORK_HINT}`,
    );
  for (const list of ['allow', 'setup'] as const) {
    const host = findAboveCeiling(profile, network?.[list] ?? []);
    const hint = `The worker's configuration sets it, as executors.${executor}.egress.ceiling.`;
    if (host !== undefined)
      throw invalidRequest(`network.${list}`, `${quoted(host)} is outside the executor's ceiling.`, hint);
  }
}

function checkBudget(config: Config, { budget = {}, executor = 'local' }: LaunchRequest, profile: Profile | undefined) {
  if (hasLimit(budget) && !hasProxy(profile)) {
    const hint = 'Use --executor sandbox, or a Docker or Kubernetes profile with `proxy: true`.';
    throw invalidRequest('budget', `cannot be enforced on the executor ${executor}, which has no launch proxy.`, hint);
  }
  if (budget.usd !== undefined && Object.keys(config.prices).length === 0)
    throw invalidRequest('budget.usd', "needs `prices` in the worker's configuration.", 'Add them, or give `tokens`.');
  for (const unit of ['tokens', 'usd'] as const) {
    const ceiling = config.budget?.[unit] ?? Infinity;
    if ((budget[unit] ?? 0) > ceiling)
      throw invalidRequest(
        `budget.${unit}`,
        `is over this worker's ceiling of ${ceiling}.`,
        "Ask for less, or raise `budget` in the worker's configuration.",
      );
  }
}

/** Refuses a request that would put a model key inside the launch, where it could leak and be used uncounted. */
function checkKeys(settings: WorkerSettings, request: LaunchRequest): void {
  const { reserved, routes } = modelAccessFor(settings, request);
  const { name: agent } = request.agent;
  if (agent !== undefined && routes.length === 0 && hasLimit(request.budget)) {
    const hint = "List its key's variable under `keys` in the agent's definition.";
    throw invalidRequest(
      'budget',
      `cannot be enforced for ${agent}, which has no key that the proxy could hold.`,
      hint,
    );
  }
  const hasBudget = hasLimit(budgetOf(settings.config, request));
  const isReserved = (name: string) => reserved.includes(name) || (hasBudget && PROVIDERS[name]);
  const named = {
    env: Object.keys(request.env ?? {}),
    secrets: request.secrets,
    setupSecrets: request.setupSecrets,
    'agent.mcp': findServers(settings.config, request).flatMap(([, server]) => secretsOf(server)),
  };
  for (const [field, names = []] of Object.entries(named)) {
    const name = names.find(isReserved);
    const hint = "Behind the launch proxy, a model's key and address come only from the worker's environment.";
    if (name !== undefined) throw invalidRequest(field, `cannot have ${name}.`, hint);
  }
}
