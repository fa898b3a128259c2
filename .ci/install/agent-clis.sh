# The makers' own agent CLIs, at the versions that docs/guarantees.md names, with a Node.js that they support.
clis=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0)
if [ "$(cat .tools/agent-clis/versions 2>/dev/null)" != "${clis[*]}" ]; then
    if ! command -v npm >/dev/null; then
        as_root=$([ "$(id -u)" = 0 ] || echo sudo)
        $as_root apt-get update -qq
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends npm >/dev/null
    fi
    node=()
    [ "$(node -p 'parseInt(process.versions.node)')" -ge 20 ] || node=(node@20.20.2)
    mkdir -p .tools/agent-clis
    npm install --prefix .tools/agent-clis --no-audit --no-fund --loglevel error "${clis[@]}" "${node[@]}"
    echo "${clis[*]}" >.tools/agent-clis/versions
fi
