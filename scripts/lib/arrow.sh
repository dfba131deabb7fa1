# Gets Apache Arrow's C++ libraries, which Debian lacks, from the project's own wheel on PyPI.
# shellcheck shell=bash

source scripts/lib/packages.sh

PYARROW_VERSION=27.0.0

# fetch_arrow FOLDER: keeps two libraries, the headers and the licence, and nothing for Python.
fetch_arrow() (
    need python3-pip
    say "Installing Arrow's libraries into $1, from pyarrow $PYARROW_VERSION"
    mkdir -p "${1%/*}" && part=$(mktemp -d "$1.XXXXXX") || exit
    trap 'rm -rf "$part"' EXIT
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --retries 2 \
        --no-compile --no-deps --only-binary :all: --target "$part" "pyarrow==$PYARROW_VERSION" >&2 &&
        mkdir "$part/kept" &&
        mv "$part"/pyarrow/{include,libarrow.so.*,libparquet.so.*} "$part"/pyarrow-*/licenses "$part/kept" &&
        { mv --no-target-directory "$part/kept" "$1" 2>/dev/null || [[ -d $1 ]]; } # another build was first
)

# Prints the folder of those libraries, which every clone shares. It prints none where the system has
# its own, or where they cannot be had.
find_arrow() {
    local folder=${XDG_CACHE_HOME:-$HOME/.cache}/stagecoach/arrow/pyarrow-$PYARROW_VERSION
    if ! (need g++); then
        say "Without g++, this build will not read Parquet and Arrow files"
    elif pkg-config --atleast-version=21 parquet; then
        return
    elif [[ -d $folder ]] || fetch_arrow "$folder"; then
        echo "$folder"
    else
        say "Without pyarrow's libraries, this build will not read Parquet and Arrow files"
    fi
}
