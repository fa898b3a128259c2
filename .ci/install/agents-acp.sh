# Agents that speak ACP, from their makers' packages, at the versions that docs/guarantees.md names. Gemini CLI is one too.
# They are large, so only OpenCode is installed unless TEST_THOROUGH is set. Source agent-clis.sh first, for npm.
agents=(opencode-ai@1.19.5)
[ -z "${TEST_THOROUGH:-}" ] || agents+=(
    @github/copilot@1.0.102 @qwen-code/qwen-code@0.24.4
    @agentclientprotocol/claude-agent-acp@0.101.0 @agentclientprotocol/codex-acp@2.13.0
)
if [ "$(cat .tools/acp-agents/versions 2>/dev/null)" != "${agents[*]}" ]; then
    mkdir -p .tools/acp-agents
    npm install --prefix .tools/acp-agents --no-audit --no-fund --loglevel error "${agents[@]}"
    echo "${agents[*]}" >.tools/acp-agents/versions
fi
