/** The commands that run from no bundle. They are rare, or load no Temporal code at all. */
export const UNBUNDLED_COMMANDS = ['doctor', 'replay', 'up', 'down'];
