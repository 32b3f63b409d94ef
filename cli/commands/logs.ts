import type { LogOptions } from '../../client/index.ts';
import { withSlipway, type Context } from '../context/context.ts';

export default function logs(context: Context, id: string, { follow, raw }: LogOptions): Promise<void> {
  const { output } = context;
  return withSlipway(context, async (slipway) => {
    const launch = slipway.get(id);
    if (!output.isJson) {
      for await (const text of launch.logs({ follow, raw })) await output.relay(text, 'stdout');
      return;
    }
    // Write the JSON array one entry at a time, because a log can be larger than memory.
    let count = 0;
    try {
      for await (const entry of launch.logEntries({ follow, raw })) {
        await output.relay(`${count++ === 0 ? '[' : ','}\n${JSON.stringify(entry)}`, 'stdout');
      }
    } finally {
      if (count > 0) await output.relay('\n]\n', 'stdout');
    }
    if (count === 0) output.report([]);
  });
}
