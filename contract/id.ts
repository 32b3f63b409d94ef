// A launch's id is its workflow id. Workflows import this file, so it must not import zod.

/** Temporal's default limit. */
export const MAX_ID_BYTES = 1000;

/** The ids of Slipway's workflows that belong to no launch. */
export const OWN_WORKFLOW_ID = /^(?:group|host|gc|warm|drain|du|usage)\//;
/** The id that a host gives to a spare workspace, which it stores like a launch. */
export const SPARE_ID = /^_spare-[\da-f]{12}$/;

/** Why a text cannot be a launch's id, as a phrase that follows the field's name. Undefined if it can. */
export function idProblem(id: string): string | undefined {
  if (id === '') return 'is empty.';
  if (/[\0\p{Surrogate}]/u.test(id)) return 'holds a NUL character, or half of a surrogate pair.';
  if (new TextEncoder().encode(id).length > MAX_ID_BYTES) return `is over the limit of ${MAX_ID_BYTES} bytes.`;
  const [reserved] = OWN_WORKFLOW_ID.exec(id) ?? SPARE_ID.exec(id) ?? [];
  return reserved && `begins with "${reserved}", which Slipway uses itself.`;
}

/** Whether an id can be used as it is for a folder, a branch and a container. */
export function isPlainId(id: string): boolean {
  return /^(?!.*\.\.)(?!.*\.(?:lock)?$)[A-Za-z\d][\w.-]{0,99}$/.test(id);
}

/** The start of the workflow id of each operation on a launch, by which `stop` finds it. It leaves room for the rest. */
export function operationIdPrefix(launchId: string): string {
  return Array.from(launchId).slice(0, 200).join('');
}

/** The workflow id of an operation on a launch, such as `apply`. */
export function operationId(launchId: string, type: string, unique: string): string {
  return `${operationIdPrefix(launchId)}/${type}/${unique}`;
}
