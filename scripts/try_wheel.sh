#!/usr/bin/env bash
# Install the built wheel in an empty environment, and run the quick start outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH

"${PYTHON:-python3}" -m venv venv
source venv/bin/activate
pip wheel --quiet --no-deps "$checkout"
pip install --quiet --no-compile ./*.whl
pip check
if pip list | grep -i paddle; then
  exit 1  # its CUDA libraries would conflict with PyTorch's
fi

poca train poca out=run steps=2 group_size=4 evaluation.count=4
poca sample run "a red wooden sign with gold letters that says “欢迎光临”" -o pictures/sign.png
idspect inspect pictures/sign.png --text 欢迎光临 -o marked.png
idspect score pictures --text 欢迎光临 -o report.html
echo "The wheel works."
