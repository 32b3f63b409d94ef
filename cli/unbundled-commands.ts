/** The commands that the bundle leaves out, because they load either the worker's code or no Temporal code at all. */
export const UNBUNDLED_COMMANDS = ['worker', 'doctor', 'replay', 'up', 'down'];
