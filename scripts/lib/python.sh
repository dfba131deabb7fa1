# The Python environment of the checks and benchmarks. Source it from the root of the repository.
# shellcheck shell=bash

source scripts/lib/packages.sh

export PYTHONPATH=$PWD/scripts/lib

# Installs scripts/requirements.txt if it has changed, and puts its programs first on the PATH.
# The environment is large, so it lies outside the tree, where every clone shares it.
use_python_packages() {
    local venv=${XDG_CACHE_HOME:-$HOME/.cache}/stagecoach/venv
    if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        need python3-venv
        python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            fail "This needs Python 3.11 or later as python3, but it is $(python3 --version)"
        python3 -m venv --clear "$venv"
    fi
    if ! cmp --silent scripts/requirements.txt "$venv/requirements.txt"; then
        say "Installing scripts/requirements.txt, about 6 GB, into $venv"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
            --requirement scripts/requirements.txt >&2
        cp scripts/requirements.txt "$venv/requirements.txt"
    fi
    PATH=$venv/bin:$PATH
}

# Installs transformers 4 into a folder of its own, which $TRANSFORMERS_4 then names. On the
# PYTHONPATH it hides version 5, and shares the environment's PyTorch. Call use_python_packages first.
use_transformers_4() {
    local pins=scripts/requirements-transformers-4.txt
    export TRANSFORMERS_4=${XDG_CACHE_HOME:-$HOME/.cache}/stagecoach/transformers-4
    if ! cmp --silent "$pins" "$TRANSFORMERS_4/requirements.txt"; then
        say "Installing $pins into $TRANSFORMERS_4"
        rm -rf "$TRANSFORMERS_4"
        python -m pip install --quiet --disable-pip-version-check --no-compile --no-deps \
            --target "$TRANSFORMERS_4" --requirement "$pins" >&2
        cp "$pins" "$TRANSFORMERS_4/requirements.txt"
    fi
}
