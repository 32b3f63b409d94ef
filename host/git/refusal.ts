// The broker's reason for giving no credential travels as text: to the credential helper, and back in git's output.
import { HELPER_PREFIX } from '../../agentctl/protocol.ts';
import { toFailure } from '../../contract/failure.ts';
import { printable } from '../../contract/text.ts';

export const SOURCE_HINT = "Check `credentials` in the worker's configuration. `slipway doctor` tries each source.";
export const FORGE_HINT =
  "Try again later. If it lasts, check the forge's status, and the worker's network, proxy and certificates.";

const UNAVAILABLE_PREFIX = 'The forge is unavailable. ';

export function refusalFor(error: unknown): string {
  const { code, message } = toFailure(error);
  return (code === 'FORGE_UNAVAILABLE' ? UNAVAILABLE_PREFIX : '') + printable(message);
}

/** Finds, in a command's output, the reason why the managed credential helper gave git no credential. */
export function findHelperRefusal(output: string) {
  const reason = output
    .split('\n')
    .find((line) => line.startsWith(HELPER_PREFIX))
    ?.slice(HELPER_PREFIX.length);
  if (reason === undefined) return undefined;
  return reason.startsWith(UNAVAILABLE_PREFIX)
    ? ({ code: 'FORGE_UNAVAILABLE', reason, hint: FORGE_HINT } as const)
    : ({ code: 'AUTH_FAILED', reason, hint: SOURCE_HINT } as const);
}
