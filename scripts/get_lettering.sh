#!/usr/bin/env bash
# Put further openly licensed fonts into the folder $1: Latin ones, and Chinese ones that the
# reader has never seen. The verifier learns from them. Needs npm and apt, but no root.
set -euo pipefail
mkdir -p "$1"
fonts=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

for package in abril-fatface@0.4.1 anton@0.4.2 caveat@0.4.2 courier-prime@0.4.1 \
  dancing-script@0.4.2 eb-garamond@0.4.3 fredoka@0.4.1 lobster@0.4.1 montserrat@0.4.2 \
  oswald@0.4.2 pacifico@0.4.1 patrick-hand@0.4.1 permanent-marker@0.4.0 playfair-display@0.4.2 \
  righteous@0.4.1 roboto-slab@0.4.2; do
  tar xzf "$(npm pack --silent "@expo-google-fonts/$package")"
done
find . -type f \( -name '*_400Regular*.ttf' -o -name '*_700Bold.ttf' \) -exec mv {} "$fonts" \;

apt-get -qq download fonts-arphic-ukai fonts-arphic-uming fonts-droid-fallback
find . -name '*.deb' -exec dpkg -x {} debian \;
find debian -type f \( -name '*.ttc' -o -name '*Full.ttf' \) -exec mv {} "$fonts" \;
echo "$(find "$fonts" -name '*.tt[fc]' | wc -l) fonts are in $fonts"
