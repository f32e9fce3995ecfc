#!/usr/bin/env bash
# Trains all of `base` side by side on one machine, into OUT/base.safetensors. The same command
# resumes. Further arguments go to every `everlight train`.
#
#     launch/base.sh PANORAMAS OUT --platform gpu
set -euo pipefail
[ $# -ge 2 ] || { echo "Usage: $0 PANORAMAS OUT [OPTION]..." >&2; exit 2; }
panoramas=$1 out=$2
shift 2
options=("$@")

train() {
    everlight train "$1" --config base --data "$out/data" --workdir "$out/$2" "${@:3}" "${options[@]}"
}

# The shipped generator is the mean of two snapshots, which cancels the artefacts of each.
generator() {
    if [ ! -e "$out/early.safetensors" ]; then
        train generator texture --set steps=4000
        everlight weights "$out/texture/weights.safetensors" --out "$out/early.safetensors"
    fi
    train generator texture
}

everlight dataset build "$panoramas" --out "$out/data" --height 512
generator &
runs=($!)
for stage in predictor meter lifter; do
    train "$stage" light &
    runs+=($!)
done
status=0
for run in "${runs[@]}"; do
    wait "$run" || status=$?
done
[ "$status" -eq 0 ] || exit "$status"
everlight weights "$out"/{early,texture/weights,light/weights}.safetensors --average \
    --out "$out/base.safetensors"
