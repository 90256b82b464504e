# shellcheck shell=bash
# What the scripts in tools/ install, and how. Sourced by them; leaves the shell at the top of the
# repository.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit 1

# install_debian_packages LIST...: installs what is missing of the packages in tools/packages/LIST.txt.
install_debian_packages() {
  local list package wanted=() missing=() as_root=()
  for list in "$@"; do
    mapfile -t -O "${#wanted[@]}" wanted < <(grep -v '^#' "tools/packages/$list.txt")
  done
  if [[ -n ${ONMT_NO_INSTALL:-} ]]; then return; fi
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. Install the equivalents of: ${wanted[*]}" >&2
    return
  fi
  for package in "${wanted[@]}"; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
      missing+=("$package")
  done
  if ((${#missing[@]} == 0)); then return; fi
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Have these packages installed, or set ONMT_NO_INSTALL=1: ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive
    apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update >&2
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# use_python_packages LIST: puts a virtual environment with tools/packages/LIST.txt first on PATH.
# ONMT_VENV names an existing environment, which is used as it is.
use_python_packages() {
  local requirements=tools/packages/$1.txt
  local venv=${ONMT_VENV:-${XDG_CACHE_HOME:-$HOME/.cache}/onmt/$1}
  if [[ -z ${ONMT_VENV:-} ]] && ! cmp -s "$requirements" "$venv/installed.txt"; then
    echo "Installing $requirements into $venv" >&2
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-cache-dir --no-compile \
      -r "$requirements" >&2
    cp "$requirements" "$venv/installed.txt"
  fi
  PATH=$venv/bin:$PATH
}

# unpack_python_packages LIST FOLDER: puts tools/packages/LIST.txt there, without dependencies.
unpack_python_packages() {
  local requirements=tools/packages/$1.txt
  cmp -s "$requirements" "$2/installed.txt" && return
  python3 -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --upgrade \
    --only-binary=:all: --target "$2" -r "$requirements" >&2 &&
    cp "$requirements" "$2/installed.txt"
}

# fetch_cudnn_frontend: puts the headers for cuDNN's attention where CMake looks for them. The build
# works without them, so a failure is only reported.
fetch_cudnn_frontend() {
  if [[ -n ${ONMT_NO_INSTALL:-} ]]; then return; fi
  if ! command -v nvcc >/dev/null && [[ ! -d /usr/local/cuda ]]; then return; fi
  unpack_python_packages python-cudnn "${XDG_CACHE_HOME:-$HOME/.cache}/onmt/cudnn-frontend" ||
    echo "Could not fetch tools/packages/python-cudnn.txt, so the build goes without cuDNN." >&2
}

# use_nvidia_tools: exports ONMT_NVIDIA_TOOLS, a folder that holds tools/packages/python-nvidia.txt.
use_nvidia_tools() {
  if [[ -n ${ONMT_NVIDIA_TOOLS:-} ]]; then return; fi
  export ONMT_NVIDIA_TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/onmt/python-nvidia
  unpack_python_packages python-nvidia "$ONMT_NVIDIA_TOOLS"
}

# configure_build [CMAKE_OPTION...]
# With ONMT_QUICK_BUILD, a first build has kernels only for the cards present, and no cuDNN. The next
# build without it goes back to the defaults.
configure_build() {
  local options=() quick=build/quick-build
  install_debian_packages debian-build
  if [[ -z ${ONMT_QUICK_BUILD:-} ]]; then
    fetch_cudnn_frontend
    if [[ -f $quick ]]; then options=(-UONMT_CUDA_ARCHITECTURES -UONMT_CUDNN); fi
    rm -f "$quick"
  elif [[ ! -f build/build.ninja ]]; then
    options=("-DONMT_CUDA_ARCHITECTURES=${ONMT_CUDA_ARCHITECTURES:-native}" -DONMT_CUDNN=OFF)
    mkdir -p build
    touch "$quick"
  fi
  options+=("$@")
  if ((${#options[@]} > 0)) || [[ ! -f build/build.ninja ]]; then
    cmake -G Ninja -B build --log-level=WARNING "${options[@]}" >&2
  fi
}
