# Shared by the set-up scripts, which source it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

as_root=()
((EUID == 0)) || as_root=(sudo)

# Debian 12 has LLVM 22 in its security suite only, which an installed system lists and a bare debootstrap does not.
add_security_suite() {
    [[ $(. /etc/os-release && echo "${VERSION_CODENAME:-}") == bookworm ]] || return 0
    local sources mirror
    sources=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)')
    grep -q '^bookworm-security ' <<<"$sources" && return 0
    # Debian's mirrors keep that suite beside the main one.
    mirror=$(sed -n 's,^bookworm \(.*/debian\)/$,\1-security,p' <<<"$sources" | sed -n 1p)
    local list=/etc/apt/sources.list.d/bookworm-security.list
    if [[ $mirror ]]; then
        echo "deb $mirror bookworm-security main" | "${as_root[@]}" tee "$list"
        "${as_root[@]}" apt-get update -qq --error-on=any && return 0
        "${as_root[@]}" rm "$list"
    fi
    echo "LLVM 22 is in Debian 12's suite bookworm-security. Enable that in apt's sources, and run this again." >&2
    return 1
}

# Installs those of these Debian packages that are missing.
install_packages() {
    local missing=() package
    for package in "$@"; do
        [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Makes .venv and installs into it what the arguments name.
install_in_venv() {
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv ca-certificates
    [[ -x .venv/bin/pip ]] || python3 -m venv .venv
    .venv/bin/pip install --quiet "$@"
}

# Downloads are kept here, outside the clone.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pytest-dxil
wine_home=$cache/wine
wine_python=3.11

# install_from_conda FOLDER PLATFORM SPEC... fills a folder with packages of conda-forge, unless it has them already.
install_from_conda() {
    [[ $(cat "$1/.installed" 2>/dev/null) == "${*:2}" ]] && return 0
    install_in_venv py-rattler
    .venv/bin/python .ci/conda_install.py "$@"
    echo "${*:2}" >"$1/.installed"
}
