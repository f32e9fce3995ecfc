#!/bin/bash
# Starts `everlight train` on every host of a Cloud TPU slice, and returns. After the slice's name
# and zone, arguments pass through:
#
#   launch/cloud_tpu.sh my-slice us-east5-a generator --config paper \
#       --data /shared/data --workdir /shared/run
#
# Each host needs everlight-jax[train], jax[tpu] and the shared folder, and logs to ~/everlight.log.
# Tested against a stand-in for gcloud; no real slice has run it.
set -euo pipefail

if [[ $# -lt 3 ]]; then
    echo "usage: $0 SLICE ZONE STAGE [options of everlight train]" >&2
    exit 2
fi
slice=$1 zone=$2
shift 2

# The run must outlive the connection. pip puts a user's programs in ~/.local/bin.
train=$(printf '%q ' everlight train --platform tpu --distributed "$@")
gcloud compute tpus tpu-vm ssh "$slice" --zone="$zone" --worker=all --command="
    export PATH=\$PATH:~/.local/bin
    command -v everlight >/dev/null || { echo 'Install everlight-jax[train] here.' >&2; exit 1; }
    nohup $train >>~/everlight.log 2>&1 </dev/null &"
