import { sandboxUnavailable } from './unavailable.ts';

export interface User {
  uid: number;
  gid: number;
}

const NOBODY = '65534';
const HINT = "Change `user` in the executor's profile.";

export function isWorkerRoot(): boolean {
  return process.getuid?.() === 0;
}

/**
 * The user that a new sandbox runs as. It is never root: root could read root's files and change the kernel's settings
 * even without capabilities. `run` runs a program on the host, and returns its output.
 */
export async function chooseUser(
  wanted: string | undefined,
  run: (argv: [string, ...string[]]) => Promise<string>,
): Promise<User> {
  const worker = { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
  if (wanted === undefined && !isWorkerRoot()) return worker;
  const name = wanted ?? NOBODY;
  const lookUp = (flag: string) =>
    run(['id', flag, '--', name]).catch(() => {
      throw sandboxUnavailable(`this host has no user ${name}.`, HINT);
    });
  const [uid, gid = uid] = /^\d+(?::\d+)?$/.test(name) ? name.split(':') : [await lookUp('-u'), await lookUp('-g')];
  const user = { uid: Number(uid), gid: Number(gid) };
  if (user.uid === 0 || user.gid === 0)
    throw sandboxUnavailable(`its user, ${name}, is root or in root's group.`, HINT);
  if (isWorkerRoot()) return user;
  if (user.uid === worker.uid) return worker;
  throw sandboxUnavailable(`only a worker that is root can run it as ${name}.`, HINT);
}
