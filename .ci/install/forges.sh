# A real Gitea, and GitHub's own description of its API (MIT), against which our stand-in for GitHub is checked.
if [ ! -x .tools/gitea/bin/gitea ]; then
    micromamba create -y -q -p "$PWD/.tools/gitea" --override-channels -c conda-forge gitea=1.25.5
fi
if [ ! -f .tools/github-openapi/api.github.com.json ]; then
    mkdir -p .tools/github-openapi
    archive=.tools/github-openapi/$(npm pack --silent --pack-destination .tools/github-openapi @octokit/openapi@24.0.0)
    tar -xf "$archive" -C .tools/github-openapi --strip-components 2 package/generated/api.github.com.json
    rm "$archive"
fi
