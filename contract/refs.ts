const BASE_PREFIXES = ['refs/heads/', 'refs/remotes/origin/', 'origin/'];

/**
 * The branch that a base names: `origin/main` gives `main`. Removes only one prefix, so `origin/origin/x` gives
 * `origin/x`.
 */
export function branchOfBase(base: string): string {
  const prefix = BASE_PREFIXES.find((candidate) => base.startsWith(candidate));
  return base.slice(prefix?.length);
}

/** Why git would reject this branch name, or read it as something else. Returns undefined for a valid name. */
export function branchNameProblem(name: string): string | undefined {
  if (name.startsWith('-')) return 'it starts with "-", like an option';
  if (name === 'HEAD' || name === '@') return 'git reserves that name for the current commit';
  // eslint-disable-next-line no-control-regex -- these are the characters that git forbids
  const forbidden = /[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{/.exec(name);
  if (forbidden) return `it contains ${JSON.stringify(forbidden[0])}`;
  if (name.endsWith('.')) return 'it ends with "."';
  for (const part of name.split('/')) {
    if (part === '') return 'it is empty, or has an empty part beside a "/"';
    if (part.startsWith('.')) return 'a part of it starts with "."';
    if (part.endsWith('.lock')) return 'a part of it ends with ".lock"';
  }
  return undefined;
}
