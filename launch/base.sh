#!/usr/bin/env bash
# Makes all of `base` on one machine, into OUT/base.safetensors. The same command resumes.
# Further arguments go to every `everlight train`.
#
#     launch/base.sh PANORAMAS OUT [--platform gpu]
#
# The bank takes the panoramas whose licence in the manifest is CC0, less those of not_guides.txt.
# With other data than the shipped weights', set ALL_GUIDES=1 to take every training panorama.
set -euo pipefail
[ $# -ge 2 ] || { echo "Usage: $0 PANORAMAS OUT [OPTION]..." >&2; exit 2; }
panoramas=$1 out=$2
shift 2

everlight dataset build "$panoramas" --out "$out/data" --height 512
for stage in predictor generator lifter; do
    everlight train "$stage" --config base --data "$out/data" --workdir "$out/work" "$@"
done
guides=("$panoramas" --weights "$out/work/weights.safetensors" --out "$out/base.safetensors")
[ -n "${ALL_GUIDES:-}" ] || guides+=(--licence CC0 --without "$(dirname "$0")/../configs/not_guides.txt")
everlight guides "${guides[@]}"
