# Installs the Debian or Ubuntu packages that a script needs, if they are missing.
# shellcheck shell=bash

say() {
    echo "$*" >&2
}

fail() {
    say "$*"
    exit 1
}

has_command() {
    command -v "$1" >/dev/null
}

# Looks for the thing itself where it can, so that a copy from any source will do, on any system.
is_present() {
    case $1 in
    gcc) has_command "${CC:-cc}" ;;
    libc6-dev) echo '#include <stdio.h>' | ${CC:-cc} -E - ;;
    libcsv-dev) echo '#include <csv.h>' | ${CC:-cc} -E - ;;
    libhwloc-dev) pkg-config --exists hwloc ;;
    libjansson-dev) pkg-config --exists jansson ;;
    libpcre2-dev) pkg-config --exists libpcre2-8 ;;
    libutf8proc-dev) pkg-config --exists libutf8proc ;;
    libxxhash-dev) pkg-config --exists libxxhash ;;
    libcurl4-openssl-dev) pkg-config --exists libcurl ;;
    zlib1g-dev) pkg-config --exists zlib ;;
    libzstd-dev) pkg-config --exists libzstd ;;
    libyaml-dev) pkg-config --exists yaml-0.1 ;;
    libcriterion-dev) pkg-config --exists criterion ;;
    libopenblas-dev) pkg-config --exists openblas ;;
    libopenmpi-dev) pkg-config --exists ompi-c ;;
    openmpi-bin) has_command mpirun ;;
    ninja-build) has_command ninja ;;
    groff-base) has_command groff ;;
    time) type -P time ;;
    iproute2) has_command ip ;;
    python3-pip) python3 -c 'import pip' ;;
    python3-venv) python3 -c 'import ensurepip, venv' ;;
    *) has_command "$1" || [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$1") == installed ]] ;;
    esac >/dev/null 2>&1
}

install_missing() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package; do
        is_present "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    has_command apt-get ||
        fail "Install your system's equivalents of these Debian packages, then try again: ${missing[*]}"
    if ((EUID != 0)); then
        has_command sudo || fail "As root, run this, then try again: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi

    say "Installing with apt-get: ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that is needed.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null ||
        fail "apt-get could not install: ${missing[*]}"
}

# need PACKAGE...: scripts that run side by side take turns, where the file system has locks.
need() {
    {
        flock 9 2>/dev/null || true
        install_missing "$@" 9<&-
    } 9<scripts/lib/packages.sh
}
