import type { AgentDefinition } from '../../contract/agent-definition.ts';

const ANTHROPIC_KEYS = ['ANTHROPIC_API_KEY', 'ANTHROPIC_AUTH_TOKEN'];
/** These need the forge and the credential helper's socket, both of which Claude Code's sandbox blocks. */
const FORGE_COMMANDS = ['git fetch', 'git pull', 'git push', 'git ls-remote', 'gh'].map((command) => `${command} *`);

/** A worker's configuration can change any field of these, and add more in the same form. */
export const BUILT_IN: Record<string, AgentDefinition> = {
  claude: {
    command: 'claude',
    format: 'claude',
    headless: [
      ...['--print', '--output-format=stream-json', '--verbose'],
      // Claude Code refuses to skip all permissions as root, and `acceptEdits` alone does not let it run commands.
      ...['--permission-mode=acceptEdits', '--allowedTools=Bash'],
    ],
    asking: [
      ...['--print', '--output-format=stream-json', '--verbose'],
      ...['--input-format=stream-json', '--permission-prompt-tool=stdio', '--permission-mode=default'],
    ],
    interactive: ['{{options}}', '--', '{{prompt}}'],
    sandbox: ['--settings={"sandbox":{"enabled":true}}'],
    managedSandbox: [`--settings=${JSON.stringify({ sandbox: { enabled: true, excludedCommands: FORGE_COMMANDS } })}`],
    // Claude Code accepts no wildcard for the server in an allow rule.
    mcpServer: ['--allowedTools=mcp__{{server}}'],
    untrusted: ['--setting-sources=user', '--strict-mcp-config'],
    readFolder: ['--add-dir={{folder}}'],
    model: ['--model={{model}}'],
    resume: ['--resume={{session}}'],
    sessionFiles: {
      folder: '.claude',
      variable: 'CLAUDE_CONFIG_DIR',
      patterns: ['projects/*/{{session}}.jsonl', 'projects/*/{{session}}'],
    },
    keys: [...ANTHROPIC_KEYS, 'CLAUDE_CODE_OAUTH_TOKEN'],
    variables: ['ANTHROPIC_BASE_URL', 'ANTHROPIC_MODEL', 'ANTHROPIC_DEFAULT_*', 'CLAUDE_CODE_DISABLE_*'],
    // A worker started from inside Claude Code inherits this variable, which makes the agent think that it is nested.
    env: { CLAUDECODE: '' },
    install: 'npm install --global --allow-scripts=@anthropic-ai/claude-code @anthropic-ai/claude-code',
    login: 'claude auth login',
  },
  codex: {
    command: 'codex',
    format: 'codex',
    headless: ['exec', '--json', '-c', 'approval_policy="never"'],
    // Otherwise all terminals with one CODEX_HOME share a daemon, which has the environment of the first.
    interactive: ['--no-daemon', '{{options}}', '--', '{{prompt}}'],
    sandbox: ['-s', 'workspace-write', '-C', '{{workspace}}'],
    noSandbox: ['-s', 'danger-full-access', '-C', '{{workspace}}'],
    model: ['--model={{model}}'],
    resume: ['resume', '{{session}}'],
    sessionFiles: {
      folder: '.codex',
      variable: 'CODEX_HOME',
      patterns: ['sessions/*/*/*/rollout-*-{{session}}.jsonl'],
    },
    keys: ['CODEX_API_KEY'],
    // For a model provider that is set in Codex's own configuration.
    variables: ['OPENAI_API_KEY'],
    note: "Your sandbox may deny sockets, permission checks and peer credentials that the host allows. Such probes are the host's to run: hand back the command and what you saw, and conclude nothing from an EPERM.",
    install: 'npm install --global @openai/codex',
    login: 'codex login',
  },
  gemini: {
    command: 'gemini',
    format: 'gemini',
    headless: ['--output-format=stream-json', '--skip-trust', '--approval-mode=yolo'],
    interactive: ['--prompt-interactive={{prompt}}'],
    acp: ['--acp', '--skip-trust'],
    readFolder: ['--include-directories={{folder}}'],
    model: ['--model={{model}}'],
    resume: ['--resume={{session}}'],
    sessionFiles: {
      folder: '.',
      variable: 'GEMINI_CLI_HOME',
      patterns: ['.gemini/tmp/*/chats/session-*-{{shortSession}}.json*'],
    },
    keys: ['GEMINI_API_KEY', 'GOOGLE_API_KEY'],
    variables: ['GEMINI_MODEL', 'GOOGLE_GEMINI_BASE_URL', 'GOOGLE_GENAI_USE_VERTEXAI', 'GOOGLE_CLOUD_LOCATION'],
    // --skip-trust lets Gemini run, but takes effect too late to load the checkout's settings, hooks and MCP servers.
    env: { GEMINI_CLI_TRUST_WORKSPACE: 'true' },
    untrustedEnv: { GEMINI_CLI_TRUST_WORKSPACE: '' },
    unguarded: ['.gemini/.env', '.env'],
    install: 'npm install --global @google/gemini-cli',
    login: 'gemini',
  },
  opencode: {
    command: 'opencode',
    format: 'opencode',
    headless: ['run', '--format=json', '--auto'],
    interactive: ['--prompt={{prompt}}'],
    acp: ['acp'],
    askingEnv: { OPENCODE_PERMISSION: '{"bash":"ask","edit":"ask","webfetch":"ask"}' },
    untrustedEnv: { OPENCODE_DISABLE_PROJECT_CONFIG: '1' },
    unguarded: ['.opencode', 'opencode.json', 'opencode.jsonc'],
    model: ['--model={{model}}'],
    resume: ['--session={{session}}'],
    keys: ['OPENCODE_API_KEY', 'ANTHROPIC_API_KEY', 'OPENAI_API_KEY', 'GEMINI_API_KEY', 'OPENROUTER_API_KEY'],
    variables: ['OPENCODE_CONFIG_CONTENT', 'OPENCODE_DISABLE_*'],
    install: 'npm install --global --allow-scripts=opencode-ai opencode-ai',
    login: 'opencode auth login',
  },
  copilot: {
    command: 'copilot',
    format: 'copilot',
    headless: ['--output-format=json', '--allow-all-tools', '--no-ask-user', '--no-auto-update'],
    interactive: ['--interactive={{prompt}}'],
    acp: ['--acp', '--stdio', '--no-auto-update'],
    trusted: ['--trust-folder'],
    readFolder: ['--add-dir={{folder}}'],
    unguardedOverAcp: ['.github/hooks', '.github/mcp.json', '.mcp.json', '.claude'],
    model: ['--model={{model}}'],
    resume: ['--resume={{session}}'],
    sessionFiles: {
      folder: '.copilot',
      variable: 'COPILOT_HOME',
      patterns: ['session-state/{{session}}/events.jsonl'],
    },
    // Copilot also reads GH_TOKEN and GITHUB_TOKEN. Those are forge tokens, so it gets them only with `inherit`.
    keys: ['COPILOT_GITHUB_TOKEN', 'COPILOT_PROVIDER_API_KEY'],
    variables: ['COPILOT_PROVIDER_*', 'COPILOT_MODEL', 'COPILOT_OFFLINE'],
    install: 'npm install --global @github/copilot',
    login: 'copilot login',
  },
  cursor: {
    command: 'cursor-agent',
    format: 'cursor',
    headless: ['--print', '--force', '--output-format', 'stream-json', '{{options}}', '--', '{{prompt}}'],
    interactive: ['{{options}}', '--', '{{prompt}}'],
    acp: ['{{options}}', 'acp'],
    sandbox: ['--sandbox', 'enabled', '--workspace', '{{workspace}}'],
    noSandbox: ['--sandbox', 'disabled', '--workspace', '{{workspace}}'],
    model: ['--model', '{{model}}'],
    resume: ['--resume', '{{session}}'],
    keys: ['CURSOR_API_KEY'],
    unguarded: ['.cursor', '.claude'],
    install: 'curl https://cursor.com/install -fsS | bash',
    login: 'cursor-agent login',
  },
};
