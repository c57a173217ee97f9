#!/usr/bin/env bash
# Installs the checkout that `ray up` copied here, with the same Python and packages on every node.
set -euo pipefail
cd ~/.qasearch
[ -x uv/uv ] || curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL="$PWD/uv" sh
[ -x venv/bin/python ] || uv/uv venv --python 3.11.7 venv
uv/uv pip install --python venv/bin/python --constraint source/constraints.txt --reinstall-package qasearch './source[aws]'
