// Every way in which work leaves the host passes through `inspectWork` and then `enforceGate`.
import { createHash } from 'node:crypto';
import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import type { Allowance } from '../../contract/operations.ts';
import { firstFew } from '../../contract/text.ts';
import { settleAll } from '../../system/promises.ts';
import { diffTrees, isBlob, type TreeEntry } from '../git/diff.ts';
import { readObjects } from '../git/read-objects.ts';
import type { WorkRecord } from '../records/work.ts';
import type { Plan } from './plan.ts';
import type { Scratch } from './scratch.ts';
import { containsAny, displayMaskedPath, formsOf } from './secret-forms.ts';
import { recoverForms, scanForSecrets, type Outgoing } from './secret-scan.ts';

/** One kind of problem, and the paths, commits or settings that have it. They hold no secret. */
export interface Finding {
  kind: Allowance;
  subjects: string[];
  /** Replaces the usual advice for this kind. */
  remedy?: string;
}

export interface GateRules {
  /** See `formsOf`. */
  secretForms: string[];
  /** Globs for the paths that the work may not change. */
  protect: string[];
  /** The paths that are under a filter, as bytes or in the form of `recordablePath`. */
  filtered: string[];
  /** The paths that may hold conflict markers, in the same forms. */
  mayHaveMarkers: string[];
  isRebasing: boolean;
}

/** A change from one tree to another, with what else goes out. */
export interface Change extends Pick<Plan, 'baseTree' | 'tree'>, Outgoing {
  /** What the agent's own commits change, if they are kept. */
  keptChanges?: TreeEntry[];
}

const CONFLICT_MARKER = /(?:^|\n)(?:<{7,}|>{7,})[ \r\n]/;

const HISTORY_REMEDY =
  'Remove the secret from the files, and then either deliver without --commits or rewrite the commits that have it.';

const WORDING: Record<Allowance, { problem: string; remedy: string }> = {
  secrets: { problem: 'The work adds a secret, in', remedy: 'Remove the secret.' },
  filtered: {
    problem: 'The work changes files that a git filter manages, and Slipway does not run that filter:',
    remedy: 'Commit those files by hand, in a checkout that has the filter. Slipway would deliver them decrypted.',
  },
  conflicts: { problem: 'The work has unresolved conflicts, in', remedy: 'Resolve the conflicts.' },
  protected: { problem: 'The work changes protected paths:', remedy: 'Undo the changes to the protected paths.' },
  settings: {
    problem: 'These git settings of the checkout have changed since the launch:',
    remedy: "Check that the agent did not change the checkout's settings.",
  },
};

/** Finds what makes a change unsafe to deliver. Also returns the forms of the secrets that it adds. */
export async function inspectWork(scratch: Scratch, rules: GateRules, change: Change) {
  const { secretForms, protect, isRebasing } = rules;
  const { baseTree, tree, changes, keptChanges = [] } = change;
  const among = (paths: string[], entries: TreeEntry[]) => {
    const wanted = new Set(paths);
    return wanted.size > 0 ? entries.filter(({ path }) => wanted.has(path) || wanted.has(digestOf(path))) : [];
  };
  const pathspecs = protect.flatMap(pathspecsFor);
  const [secrets, withMarkers, protectedEntries] = await settleAll([
    scanForSecrets(scratch, secretForms, change),
    findMarkers(scratch, among(rules.mayHaveMarkers, changes).filter(isBlob)),
    pathspecs.length > 0 ? diffTrees(scratch.repository, baseTree, tree, pathspecs) : [],
  ]);
  const display = (entries: TreeEntry[]) => entries.map(({ path }) => displayMaskedPath(secretForms, path));
  const findings: Finding[] = [
    { kind: 'secrets', subjects: secrets.subjects, remedy: secrets.isInCommits ? HISTORY_REMEDY : undefined },
    { kind: 'filtered', subjects: [...new Set(display(among(rules.filtered, [...changes, ...keptChanges])))] },
    {
      kind: 'conflicts',
      subjects: [...display(withMarkers), ...(isRebasing ? ['a rebase that is not finished'] : [])],
    },
    { kind: 'protected', subjects: display(protectedEntries) },
  ];
  return { findings: findings.filter(({ subjects }) => subjects.length > 0), addedForms: secrets.forms };
}

/** Throws `UNSAFE_WORK` unless every finding is of an allowed kind. Returns those findings as warnings. */
export function enforceGate(findings: Finding[], allowed: Allowance[], launchId: string, verb: 'applied' | 'pushed') {
  const present = findings.filter(({ subjects }) => subjects.length > 0);
  const refused = present.filter(({ kind }) => !allowed.includes(kind));
  if (refused.length === 0) return present.map(describeFinding);
  const remedies = refused.map(({ kind, remedy }) => remedy ?? WORDING[kind].remedy);
  if (refused.some(({ kind }) => kind !== 'settings' && kind !== 'filtered')) {
    remedies.push(
      `Use \`${commandLine('resume', launchId)}\`, or edit the workspace and then run \`${commandLine('snapshot', launchId)}\`.`,
    );
  }
  const flags = refused.map(({ kind }) => `--allow ${kind}`).join(' ');
  throw new LaunchFailure('UNSAFE_WORK', `${refused.map(describeFinding).join(' ')} Nothing was ${verb}.`, {
    hint: `${remedies.join(' ')} To deliver the work as it is, add ${flags}.`,
  });
}

export function describeFinding({ kind, subjects }: Finding): string {
  return `${WORDING[kind].problem} ${firstFew(subjects, 10)}.`;
}

/** The rules for a launch's work. A snapshot of format 1 has no `facts`, so only secrets and `protect` are checked. */
export async function gateRulesFor(
  scratch: Scratch,
  { secrets, protect }: { secrets: string[]; protect: string[] },
  facts: WorkRecord | undefined,
  mergeConflicts: string[],
): Promise<GateRules> {
  const { secretLocations = [], filtered = [], unmerged = [], isRebasing = false } = facts ?? {};
  const secretForms = [...new Set([...formsOf(secrets), ...(await recoverForms(scratch, secretLocations))])];
  return { secretForms, protect, filtered, isRebasing, mayHaveMarkers: [...unmerged, ...mergeConflicts] };
}

/** How a launch's record names a path for the gate: by its digest if the path holds a secret. */
export function recordablePath(secretForms: string[], path: string): string {
  return containsAny(secretForms, path) ? digestOf(path) : path;
}

/** No path in a tree starts with a slash. */
function digestOf(path: string): string {
  return `/sha256/${createHash('sha256').update(path, 'latin1').digest('hex')}`;
}

/**
 * A glob that matches a folder protects everything in that folder. Case is ignored, because the work may be checked out
 * on a file system that ignores it.
 */
function pathspecsFor(glob: string): string[] {
  return [glob, `${glob.replace(/\/+$/, '')}/**`].map((pattern) => `:(glob,icase)${pattern}`);
}

/** The entries that have conflict markers. */
export async function findMarkers(scratch: Scratch, entries: TreeEntry[]): Promise<TreeEntry[]> {
  const withMarkers = new Set<string>();
  const ids = entries.map(({ id }) => id);
  await readObjects(scratch, scratch.gitDir, ids, async (id, chunks) => {
    let tail = '';
    for await (const chunk of chunks) {
      if (CONFLICT_MARKER.test(tail + chunk)) withMarkers.add(id);
      // The prefix keeps the start of the tail from counting as the start of a line.
      tail = `.${chunk.slice(-100)}`;
    }
  });
  return entries.filter(({ id }) => withMarkers.has(id));
}
