// A launch's policy is not stored. It is derived from the record at each use, so a restarted worker has nothing to
// rebuild, and the order in which steps and commands ask for it does not matter.
import type { Config } from '../../contract/config.ts';
import { milliseconds } from '../../contract/duration.ts';
import { parseForgeUrl, urlOf } from '../../contract/forge.ts';
import { hostOfUrl, isAddress, isCovered, parseHost, withoutBrackets } from '../../contract/hosts.ts';
import { egressOf, isNetworkClosed, remoteSettingsOf, type Profile } from '../../contract/profile.ts';
import { withDefaults, type LaunchRequest } from '../../contract/request.ts';
import type { ModelRoute, Policy } from '../../proxy/protocol.ts';
import type { Environment } from '../../system/home.ts';
import { apiUrlOf } from '../credentials/github.ts';
import { sourceFor } from '../credentials/sources.ts';
import { currentProfile } from '../machines/links.ts';
import {
  agentDeadlineOf,
  isCheckingOut,
  lastRun,
  leaseRights,
  requestOf,
  type LaunchRecord,
} from '../records/record.ts';
import { budgetOf } from './budget.ts';

/** The stage of a run, which decides what it may reach. A verify command's temporary machine is always in `verify`. */
export type Phase = 'checkout' | 'companions' | 'setup' | 'agent' | 'check' | 'closed' | 'verify';

/** GitHub answers requests for LFS files with addresses on these hosts. */
const GITHUB_LFS_HOSTS = ['lfs.github.com', 'github-cloud.githubusercontent.com', 'github-cloud.s3.amazonaws.com'];
const LOOPBACK_NAMES = ['localhost', '127.0.0.1', '::1'];

export function phaseOf(record: LaunchRecord): Phase {
  const run = lastRun(record);
  const stepNamed = (name: string) => Object.values(run.steps).findLast((step) => step.name === name);
  const last = Object.values(run.steps).at(-1);
  if (run.isClosed || (last?.name === 'awaitAgent' && last.outcome)) return 'closed';
  if (last?.name === 'runCheck') return 'check';
  if (stepNamed('startAgent')) return 'agent';
  if (stepNamed('fetchCompanions') && !stepNamed('fetchCompanions')?.outcome) return 'companions';
  return !run.plan || isCheckingOut(record, run) ? 'checkout' : 'setup';
}

export function policyOf(config: Config, record: LaunchRecord, phase: Phase, routes: () => ModelRoute[]): Policy {
  const run = lastRun(record);
  const { timeouts } = withDefaults(requestOf(record, run));
  const policy = { runId: run.id, ...hostsOf(config, record, phase), graceMs: milliseconds(config.timing.stopGrace) };
  // A cleanup script or a verify command goes on while no worker runs, for as long as its deadline allows.
  if (phase === 'closed' || phase === 'verify') return { ...policy, lingerMs: milliseconds(timeouts.setup) };
  if (phase !== 'agent') return policy;
  const [budget, deadline] = [budgetOf(config, run.request), agentDeadlineOf(run, timeouts.agent)];
  return {
    ...policy,
    models: {
      routes: routes(),
      budget,
      prices: config.prices,
      until: deadline && deadline + policy.graceMs,
    },
  };
}

function hostsOf(config: Config, record: LaunchRecord, phase: Phase): Pick<Policy, 'hosts' | 'forgeHosts'> {
  const run = lastRun(record);
  const request = requestOf(record, run);
  const profile = profileOf(config, record);
  if (!isNetworkClosed(profile)) return { hosts: [], forgeHosts: [] };
  const { allow, setup } = listsOf(profile, request);
  const hosts = [...allow, ...(['agent', 'check', 'closed'].includes(phase) ? [] : setup)];
  if (phase === 'closed' || phase === 'verify') return { hosts, forgeHosts: [] };

  if (phase === 'companions') {
    const forges = Object.values(record.companions ?? {}).flatMap(
      ({ selection }) => parseForgeUrl(selection.repo) ?? [],
    );
    const lfsHosts = forges.some(({ host }) => host === 'github.com') ? GITHUB_LFS_HOSTS : [];
    return { hosts: [...hosts, ...lfsHosts], forgeHosts: forges.map(urlOf).flatMap(authorityOf) };
  }

  const hasToken = run.credentials === 'managed' || remoteSettingsOf(profile).gitTokenEnv !== undefined;
  const hasLease = hasToken && leaseRights(record, request) !== undefined;
  if (phase !== 'checkout' && !hasLease) return { hosts, forgeHosts: [] };
  // The clone of a checkout gets submodules and LFS files from that checkout's own remote.
  const origin = parseForgeUrl(record.ownRemote?.url ?? request.repo);
  const fork = phase === 'checkout' ? parseForgeUrl(request.contribution?.sourceUrl ?? '') : undefined;
  const forgeUrls = origin ? [urlOf(origin), ...(hasLease ? [apiUrlOf(origin, sourceFor(config, origin))] : [])] : [];
  return {
    // A fork's address comes from the pull request's author, so it may not be a private one.
    hosts: [
      ...hosts,
      ...(origin?.host === 'github.com' ? GITHUB_LFS_HOSTS : []),
      ...(fork ? publicHostOf(urlOf(fork)) : []),
    ],
    forgeHosts: forgeUrls.flatMap(authorityOf),
  };
}

function authorityOf(url: string): string[] {
  if (!URL.canParse(url)) return [];
  const { name, port } = hostOfUrl(new URL(url));
  return [`${name}:${port}`];
}

/** Leaves out an IP address, because listing one with its port would allow it even if it is private. */
function publicHostOf(url: string): string[] {
  return authorityOf(url).filter((authority) => !isAddress(parseHost(authority)?.name ?? ''));
}

/** A request's lists of hosts, with the profile's defaults. */
export function listsOf(profile: Profile | undefined, { network }: Pick<LaunchRequest, 'network'>) {
  const egress = egressOf(profile);
  return { allow: network?.allow ?? egress?.allow ?? [], setup: network?.setup ?? egress?.setup ?? [] };
}

/** The first of these hosts that the profile's ceiling does not cover. */
export function findAboveCeiling(profile: Profile | undefined, hosts: string[]): string | undefined {
  const { ceiling, allow = [], setup = [] } = egressOf(profile) ?? {};
  return (
    ceiling && hosts.find((text) => !isCovered(parseHost(text) ?? { name: text }, [...ceiling, ...allow, ...setup]))
  );
}

export function profileOf(config: Config, { remote }: LaunchRecord): Profile | undefined {
  return remote && currentProfile(config, remote.name, remote.profile);
}

/** The address of the launch proxy, as the launch's machine sees it. */
export function proxyUrlOf({ proxyPort }: LaunchRecord): string | undefined {
  return proxyPort === undefined ? undefined : `http://127.0.0.1:${proxyPort}`;
}

/** The variables that send a machine's traffic to the launch proxy. None if the machine has a network of its own. */
export function proxyVariables(config: Config, record: LaunchRecord): Environment {
  const url = proxyUrlOf(record);
  if (url === undefined || !isNetworkClosed(profileOf(config, record))) return {};
  // Loopback means the machine's own, unless the launch may reach that name on the worker's host.
  const open = (['checkout', 'companions'] as const).map((phase) => hostsOf(config, record, phase));
  const listed = open
    .flatMap(({ hosts, forgeHosts }) => [...hosts, ...forgeHosts])
    .map((text) => withoutBrackets(parseHost(text)?.name ?? ''));
  const direct = LOOPBACK_NAMES.filter((name) => !listed.includes(name)).join(',');
  const lowerCase = { http_proxy: url, https_proxy: url, all_proxy: undefined, no_proxy: direct };
  return { ...lowerCase, HTTP_PROXY: url, HTTPS_PROXY: url, ALL_PROXY: undefined, NO_PROXY: direct };
}
