// A worker that stands still at chosen points, so that a test can kill it exactly there.
// A launch's id names the point: <moment>-<step>-<anything>. Reaching it makes a file of that id in $HELD.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { startWorker } from 'slipway/worker';

function hold(id, moment, step) {
  if (!id.startsWith(`${moment}-${step}-`)) return undefined;
  fs.writeFileSync(join(process.env.HELD, id), '');
  return new Promise(() => undefined);
}

// "unrecorded": the step's effect is complete, and the record that says so is about to replace the old one.
// "write", with a number for the step: that write of the record is about to happen. $HELD/<id>.writes counts them.
const { rename, rm } = fs.promises;
fs.promises.rename = (from, to) => {
  if (basename(to) !== 'record.json' || !process.env.HELD) return rename(from, to);
  const [id, run] = [basename(dirname(to)), JSON.parse(fs.readFileSync(from, 'utf8')).runs.at(-1)];
  const last = Object.values(run.steps).at(-1);
  const step = run.end ? run.end.result.steps.at(-1).name : last?.outcome && last.name;
  const counter = join(process.env.HELD, `${id}.writes`);
  if (id.startsWith('write-')) fs.appendFileSync(counter, '.');
  const number = id.startsWith('write-') && fs.statSync(counter).size;
  return hold(id, 'unrecorded', step) ?? hold(id, 'write', number) ?? rename(from, to);
};

// Half of the workspace $HOLD_REMOVAL_OF is removed.
fs.promises.rm = async (path, options) => {
  if (path !== process.env.HOLD_REMOVAL_OF) return rm(path, options);
  await rm(join(path, 'README.md'));
  return hold('half-removal-', 'half', 'removal');
};
syncBuiltinESMExports();

const interceptor = ({ info }) => ({
  inbound: {
    async execute(input, next) {
      const [id] = info.workflowExecution.workflowId.split('/');
      await hold(id, 'before', info.activityType);
      // "dropped": the step's first task never reaches its activity.
      if (!fs.existsSync(join(process.env.HELD ?? '/', id))) await hold(id, 'dropped', info.activityType);
      try {
        return await next(input);
      } finally {
        await hold(id, 'after', info.activityType);
      }
    },
  },
});

await startWorker({ interceptors: { activity: [interceptor] } });
process.send({});
