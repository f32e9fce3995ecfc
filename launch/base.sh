#!/usr/bin/env bash
# Makes all of `base` on one machine, into OUT/base.safetensors. The same command resumes.
# Further arguments go to every `everlight train`.
#
#     launch/base.sh PANORAMAS OUT [--platform gpu]
set -euo pipefail
[ $# -ge 2 ] || { echo "Usage: $0 PANORAMAS OUT [OPTION]..." >&2; exit 2; }
panoramas=$1 out=$2
shift 2

everlight dataset build "$panoramas" --out "$out/data" --height 512
for stage in predictor generator lifter; do
    everlight train "$stage" --config base --data "$out/data" --workdir "$out/work" "$@"
done
everlight guides "$panoramas" --weights "$out/work/weights.safetensors" --licence CC0 \
    --without "$(dirname "$0")/../configs/not_guides.txt" --out "$out/base.safetensors"
