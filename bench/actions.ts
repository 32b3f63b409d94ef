import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/** The actions that the embedded Temporal server has counted so far, by operation. Temporal Cloud bills for those. */
async function countActions(root: string): Promise<Map<string, number>> {
  const [url = ''] = /http:\S+\/metrics/.exec(readFileSync(join(root, 'home/temporal/server.log'), 'utf8')) ?? [];
  const metrics = await (await fetch(url.replace('localhost', '127.0.0.1'))).text();
  const counts = new Map<string, number>();
  for (const [, labels = '', value] of metrics.matchAll(/^action\{(.*)\} (\S+)$/gm)) {
    const [, type = ''] = /action_type="(\w+)"/.exec(labels) ?? [];
    if (labels.includes('namespace="default"')) counts.set(type, (counts.get(type) ?? 0) + Number(value));
  }
  if (counts.size === 0) throw new Error(`${url} has no metric named action.`);
  return counts;
}

/** Runs `work`, and returns the number of actions meanwhile, with a list of their kinds. */
export async function actionsDuring(root: string, work: () => Promise<unknown>) {
  const before = await countActions(root);
  await work();
  const added = [...(await countActions(root))].map(([type, count]) => ({
    type,
    count: count - (before.get(type) ?? 0),
  }));
  return {
    total: added.reduce((sum, { count }) => sum + count, 0),
    kinds: added.flatMap(({ type, count }) => (count > 0 ? `${count} ${type}` : [])).join(', '),
  };
}
