import { basename, dirname } from 'node:path';
import Sequencer from '@jest/test-sequencer';

/** The files that take longest. If one of them started last, a core would be idle for most of its time. */
const SLOWEST = [
  ...['heavy/install', 'upgrade/upgrade', 'cli/commands', 'host/push'],
  ...['sealed/remote', 'heavy/stack', 'sealed/agents', 'heavy/crash', 'sealed/remote-faults', 'heavy/snapshot'],
  ...[
    'heavy/upstream',
    'heavy/sandbox',
    'sealed/cloud-faults',
    'heavy/temporal',
    'sealed/gitea',
    'heavy/github',
    'sealed/hosts',
  ],
  ...[
    'heavy/stack-faults',
    'heavy/finish-crash',
    'heavy/sandbox-crash',
    'finish/publish',
    'start/sync',
    'storage/take-over',
    'worker/hosts',
  ],
  ...['heavy/apply-crash', 'worker/fleet', 'faults/stalls', 'host/spares', 'host/apply', 'worker/commands'],
];

/** Jest learns the times of files only from an earlier run, which a fresh clone has not had. */
export default class SlowestFirst extends Sequencer {
  async sort(tests) {
    const rank = ({ path }) => {
      const index = SLOWEST.indexOf(`${basename(dirname(path))}/${basename(path, '.test.ts')}`);
      return index < 0 ? SLOWEST.length : index;
    };
    return (await super.sort(tests)).sort((one, other) => rank(one) - rank(other));
  }
}
