#!/bin/sh
# Makes the pinned environment in the folder given, or names what this machine lacks.
set -eu
venv=$1
python=${PYTHON:-python3}

lacks() {
    echo "$1" >&2
    exit 1
}

[ "$(uname -sm)" = "Linux x86_64" ] || lacks "The pinned ns-3 wheel is for Linux on x86-64, and this is $(uname -sm)."
command -v "$python" >/dev/null || lacks "$python is missing. Install Python 3.11, or name one: make PYTHON=python3.11"
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    lacks "$python is older than 3.11. Name another: make PYTHON=python3.11"
"$python" -c 'import sys; sys.exit(sys.version_info >= (3, 14))' ||
    lacks "ns-3 has no wheel for Python 3.14 or later. Name an earlier one: make PYTHON=python3.13"
libc=$(getconf GNU_LIBC_VERSION 2>/dev/null || echo "no glibc")
[ "$(printf '%s\n' "$libc" "glibc 2.34" | sort -V | head -n 1)" = "glibc 2.34" ] && [ "$libc" != "no glibc" ] ||
    lacks "pqcrypto's wheels need glibc 2.34 or later, as in Debian 12, Ubuntu 22.04 and RHEL 9. This machine has $libc."
"$python" -c 'import ensurepip, venv' 2>/dev/null ||
    lacks "$python cannot make virtual environments. Debian and Ubuntu: apt install python3-venv"

# SUMO's wheels link these even when nothing is drawn.
for library in libatomic.so.1 libexpat.so.1 libGL.so.1 libX11.so.6 libXext.so.6 libXrender.so.1; do
    "$python" -c "import ctypes; ctypes.CDLL('$library')" 2>/dev/null ||
        lacks "SUMO needs $library. Debian and Ubuntu: apt install $(xargs <envs/debian.txt)"
done

[ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
echo "Installing the pinned packages in $venv. This takes a few minutes, once."
"$venv/bin/python" -m pip install --quiet --no-compile --requirement envs/pinned.txt
# On every core, which pip does not use. Some packages ship files that are not meant to compile.
# The packages' own tests are a fifth of the code, and are never imported.
"$venv/bin/python" -m compileall -qq -j 0 -x 'site-packages/.*/tests/' "$venv/lib" >/dev/null 2>&1 || true
# Only ns-3's headers and libraries are used, and its Python bindings take minutes to build.
"$venv/bin/python" -m pip install --quiet --no-deps --requirement envs/ns3.txt --editable .
