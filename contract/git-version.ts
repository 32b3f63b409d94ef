/** Whether the output of `git version` names a version older than 2.39. */
export function isGitTooOld(version: string): boolean {
  const [major = 0, minor = 0] = version.match(/\d+/g)?.map(Number) ?? [];
  return major * 1000 + minor < 2039;
}
