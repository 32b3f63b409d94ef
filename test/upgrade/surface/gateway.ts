import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/**
 * Lists the GET routes that a running worker's gateway serves, with their content types. A gateway does not publish its
 * routes, so each word in the release's gateway code is tried as a route, for the host and for an existing launch.
 */
export async function readRoutes(release: string, gateway: { url: string; token: string }, launchId: string) {
  const folder = join(release, 'dist/worker/gateway');
  const files = readdirSync(folder).filter((name) => name.endsWith('.js'));
  const code = files.map((name) => readFileSync(join(folder, name), 'utf8')).join('\n');
  // A route is written as a string, or as a key or method of the table of routes.
  const words = new Set(code.match(/(?<=['"]\/?)[a-z]+(?=['"])|(?<=^ +(?:async )?)[a-z]+(?=[:(,])/gm));

  async function get(route: string) {
    const headers = { authorization: `Bearer ${gateway.token}`, connection: 'close' };
    const response = await fetch(gateway.url + route.replace('ID', launchId), { headers });
    return { body: await response.text(), type: response.headers.get('content-type') };
  }

  const routes = [];
  for (const prefix of ['/', '/launches/ID/']) {
    // A route that needs parameters answers with an error too, but not with this one.
    const notFound = await get(`${prefix}nonexistent`);
    for (const word of words) {
      const { body, type } = await get(prefix + word);
      if (body !== notFound.body) routes.push(`GET ${prefix}${word}: ${type}`);
    }
  }
  return routes;
}
