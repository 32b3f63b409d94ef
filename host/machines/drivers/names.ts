import { shortHash } from '../../../system/home.ts';

/** A launch's machine, named as a DNS label. An id can be longer, and have characters that a label cannot. */
export function machineName(hostId: string, id: string): string {
  const words =
    id
      .toLowerCase()
      .slice(0, 24)
      .match(/[a-z\d]+/g) ?? [];
  return [`${namePrefix(hostId)}${words.join('-')}`, shortHash(id).slice(0, 12)].join('-');
}

export function namePrefix(hostId: string): string {
  return `slipway-${hostId}-`;
}
