import type { Command } from 'commander';
import { addFinishFlags, type FinishFlags } from './finish-flags.ts';
import { collect } from './values.ts';

export interface RequestFlags extends FinishFlags {
  file?: string;
  id?: string;
  repo?: string;
  pr?: string;
  branch?: string;
  tag?: string;
  commit?: string;
  from?: string;
  companion?: string[];
  companionFrom?: string[];
  repoConfig?: boolean;
  sync?: string | boolean;
  base?: string;
  expectSha?: string;
  sparse?: string[];
  submodules?: boolean;
  lfs?: boolean;
  prepare?: string;
  warm?: string;
  keyFile?: string[];
  setup?: string;
  cleanup?: string;
  executor?: string;
  credentials?: string;
  group?: string;
  owner?: string;
  keep?: string;
  env?: string[];
  label?: string[];
  refTimeout?: string;
  setupTimeout?: string;
  timeout?: string;
  idleTimeout?: string;
  agent?: string;
  prompt?: string;
  promptFile?: string;
  model?: string;
  agentArg?: string[];
  sandbox?: boolean;
  interactive?: boolean;
  acp?: boolean;
  permissions?: string;
  mcp?: string[];
  continue?: boolean;
  secret?: string[];
  setupSecret?: string[];
  access?: string;
  allowHost?: string[];
  setupHost?: string[];
  budgetTokens?: string;
  budgetUsd?: string;
  include?: string[];
  dirty?: boolean;
  detach?: boolean;
  trusted?: boolean;
  output?: string[];
  protect?: string[];
  json?: boolean;
}

export function addRequestFlags(command: Command): Command {
  command
    .usage(`${command.usage()} [-- command...]`)
    .option('-f, --file <file>', 'a request as YAML or JSON, or - for standard input; flags override it')
    .option('--id <id>', 'name the launch')
    .option('--repo <repo>', "a git URL, a path, or a pull request's URL (default: this repository)")
    .option('--pr <number>', 'select a pull request')
    .option('--branch <name>', 'select a branch of origin; with --pr, name the local branch')
    .option('--forge <kind>', 'github, gitlab or gitea (default: by the credential or the host, else github)')
    .option('--tag <name>', 'select a tag of origin')
    .option(
      '--commit <sha>',
      "select a commit in the history of --branch or --pr, or of any of origin's branches and tags",
    )
    .option('--from <id>', "start with a finished launch's head and last snapshot")
    .option('--base <branch>', "the branch to compare with (default: the remote's HEAD)")
    .option('--expect-sha <commit>', 'fail unless the launch checks out this commit')
    .option(
      '--agent <name>',
      "claude, codex, gemini, opencode, copilot, cursor, or an agent in the worker's configuration",
    )
    .option('--prompt <text>', "the agent's task")
    .option('--prompt-file <file>', 'a file with the task, or - for standard input')
    .option('--model <name>', "the agent's model")
    .option('--agent-arg <argument>', 'an extra argument for the named agent; repeatable', collect)
    .option(
      '--sandbox',
      "use the agent's own sandbox (the default, except behind the launch proxy); for Slipway's, use --executor sandbox",
    )
    .option('--no-sandbox', "turn the agent's own sandbox off, as inside a container")
    .option('--interactive', 'run the agent on a terminal that you can attach to')
    .option('--no-interactive', 'run the agent without a terminal or user input (the default)')
    .option('--acp', 'talk to the agent over the Agent Client Protocol')
    .option('--no-acp', 'run the agent in its own headless mode (the default)')
    .option(
      '--permissions <policy>',
      'all (the default); edits or reads for an ACP agent; or ask, which waits for `slipway approve` or `slipway deny`',
    )
    .option('--mcp <name>', "give the agent this MCP server from the worker's configuration; repeatable", collect)
    .option('--continue', "resume: continue the agent's conversation (the default)")
    .option('--no-continue', 'resume: start a new conversation')
    .option('--sparse <folder>', 'check out only this folder; repeatable', collect)
    .option('--submodules', 'check out submodules (the default)')
    .option('--no-submodules', 'leave submodules out')
    .option('--lfs', 'fetch Git LFS files (the default)')
    .option('--no-lfs', 'leave Git LFS files as pointers')
    .option(
      '--companion <name=repo>',
      "check out another repository's default branch, in $SLIPWAY_COMPANIONS/NAME",
      collect,
    )
    .option('--companion-from <name=id>', "like --companion, with a finished launch's work", collect)
    .option('--repo-config', "take defaults from .slipway.yaml in the base's commit")
    .option('--no-repo-config', "do not read that file, even if the worker's configuration lists the repository")
    .option('--prepare <script>', 'a shell script that replaces the built-in clone')
    .option('--warm <script>', 'a shell script for the slow part of setup, which spare workspaces run in advance')
    .option(
      '--key-file <path>',
      "run the warm script again if this file differs from the spare workspace's copy",
      collect,
    )
    .option('--setup <script>', 'a shell script to run before the agent')
    .option('--cleanup <script>', 'a shell script to run before the workspace is removed')
    .option('--executor <name>', 'where to run: local (the default), worktree, sandbox, or a profile of the worker')
    .option('--allow-host <host>', 'sandbox: a host that the launch may reach: name, *.name or host:port', collect)
    .option('--setup-host <host>', 'sandbox: a host that is open only until the agent starts', collect)
    .option('--budget-tokens <count>', 'sandbox: end the agent once it has used this many tokens, over all runs')
    .option('--budget-usd <dollars>', "sandbox: end the agent once it has cost this much, at the worker's prices")
    .option('--include <pattern>', 'worktree: ignored files to copy in (default: .env, .env.local)', collect)
    .option('--dirty', 'worktree: start from the uncommitted work')
    .option('--detach', 'worktree: do not create a branch')
    .option(
      '--trusted',
      "trust this pull request, so that it may use secrets, included files and agent settings; the worker's `untrusted` executor is then not its default",
    )
    .option('--protect <glob>', 'a path that the work may not change: apply and push refuse work that does', collect)
    .option('--output <path>', "include this file's text in the result", collect)
    .option(
      '--credentials <mode>',
      'managed (the default if the worker has a credential source for the git host) or inherit',
    )
    .option(
      '--secret <name>',
      "pass this variable from the worker's environment, if the worker's configuration allows it",
      collect,
    )
    .option('--setup-secret <name>', 'like --secret, but only for the prepare, warm and setup scripts', collect)
    .option(
      '--access <rights>',
      "what the launch's git and gh may do with managed credentials: write (the default) or read",
    )
    .option('--group <name>', "once this launch's head is verified, stop the older launches of this group")
    .option('--owner <name>', "the user whose gateway token may open this launch's terminals")
    .option('--keep <when>', 'when to keep the workspace: worked (the default), always or never')
    .option('--env <name=value>', 'set an environment variable; it is visible in the workflow history', collect)
    .option('--label <name=value>', 'add a label, which `slipway list` can filter by', collect)
    .option('--ref-timeout <duration>', 'wait this long for the ref to exist and match (default: 0s)')
    .option('--setup-timeout <duration>', "each script's deadline (default: 30m)")
    .option('--timeout <duration>', "the agent's deadline, for all turns (default: none)")
    .option('--idle-timeout <duration>', 'end an agent that prints nothing for this long (default: never)');
  addFinishFlags(command);
  return command;
}
