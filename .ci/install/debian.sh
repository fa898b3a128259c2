packages=(git git-lfs gnupg openssh-client make python3-venv bubblewrap iproute2 systemd chromium fonts-noto-cjk)
packages+=(postgresql redis-server)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
fi
