// node use-sdk.js BUILD ID REPO CHECKOUT: takes launches through that build's SDK, and prints what each call returned.
// It is a process of its own, so that Node loads the build with the build's own dependencies, and Jest does not.
import { text } from 'node:stream/consumers';
import { importFrom } from './load.js';

const [build, id, repo, checkout] = process.argv.slice(2);
const { connect, LaunchFailure } = await importFrom(build, 'slipway');
const sh = (script) => ({ command: ['sh', '-c', script] });
const describeFailure = (error) => ({ isLaunchFailure: error instanceof LaunchFailure, ...error.toJSON?.() });

const slipway = await connect();
const launch = await slipway.launch({ id, repo, labels: { id }, agent: sh('echo one | tee work.txt') });
const returned = {
  result: await launch.result(),
  diff: await launch.diff(),
  exec: await launch.exec(['sh', '-c', 'cat work.txt; exit 4']),
  refusedRm: await launch.rm().catch(describeFailure),
  resumed: await (await launch.resume({ agent: sh('echo two | tee -a work.txt; exec sleep 600') })).status(),
};
let followed = '';
for await (const piece of launch.logs({ follow: true })) if ((followed += piece).includes('two')) break;
await launch.exec(['sh', '-c', 'until grep -q two work.txt; do sleep 0.05; done']);
Object.assign(returned, {
  stopped: await launch.stop(),
  logs: await text(launch.logs()),
  list: await slipway.list({ labels: { id } }),
  apply: await launch.apply({ into: checkout }),
  push: await launch.push(),
  rm: await launch.rm(),
  failure: await slipway.launch({ repo, pr: 999, agent: sh('true') }).catch(describeFailure),
});
await slipway.close();
console.log(JSON.stringify(returned));
