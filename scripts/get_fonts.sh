#!/usr/bin/env bash
# Put openly licensed mainland-Chinese fonts and stroke outlines into the folder $1. Needs no root.
# Google Fonts and the outlines come through npm, and the others through apt; either may be absent.
set -euo pipefail
mkdir -p "$1"
fonts=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

if command -v npm >/dev/null; then
  for package in noto-sans-sc@0.4.3 noto-serif-sc@0.4.3 ma-shan-zheng@0.4.3 zcool-kuaile@0.4.2 \
    zcool-qingke-huangyou@0.4.1 zcool-xiaowei@0.4.1 zhi-mang-xing@0.4.1; do
    tar xzf "$(npm pack --silent "@expo-google-fonts/$package")"
  done
  npm pack --silent --pack-destination "$fonts" hanzi-writer-data@2.0.1 >/dev/null
else
  echo "npm is not installed: skipping Google Fonts and the stroke outlines" >&2
fi

if command -v apt-get >/dev/null; then
  for package in arphic-gbsn00lp arphic-gkai00mp babelstone-han lxgw-wenkai smiley-sans \
    wqy-microhei wqy-zenhei; do
    apt-get -qq download "fonts-$package" || echo "skipping fonts-$package: try apt-get update" >&2
  done
  find . -name '*.deb' -exec dpkg -x {} debian \;
else
  echo "apt-get is not installed: skipping Debian's fonts" >&2
fi

find . -type f -name '*.tt[fc]' ! -name '*Mono*' -exec mv {} "$fonts" \;
echo "$(find "$fonts" -name '*.tt[fc]' | wc -l) fonts are in $fonts"
