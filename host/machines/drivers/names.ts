import { shortHash } from '../../../system/home.ts';

/**
 * The name of a launch's machine, as a valid DNS label. It ends in a hash of the launch id, because an id can be too
 * long for a label, or contain characters that a label cannot.
 */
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
