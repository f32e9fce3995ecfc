#!/bin/bash
# Starts `everlight train` on every host of a Cloud TPU slice, and returns. After the slice's name
# and zone, arguments pass through:
#
#   launch/cloud_tpu.sh my-slice us-east5-a generator --config paper \
#       --data gs://BUCKET/data --workdir gs://BUCKET/run
#
# Each host needs the `train` extra and jax[tpu] in ~/everlight-venv, or on its PATH, and logs to
# ~/everlight.log. The Cloud TPU API has no TPU7x or later: use gke.py for those.
# Tested against a stand-in for gcloud; no real slice has run it.
set -euo pipefail

if [[ $# -lt 3 ]]; then
    echo "usage: $0 SLICE ZONE STAGE [options of everlight train]" >&2
    exit 2
fi
slice=$1 zone=$2
shift 2

# The run must outlive the connection. Its shell is no login shell, and activates nothing.
train=$(printf '%q ' everlight train --platform tpu --distributed "$@")
gcloud compute tpus tpu-vm ssh "$slice" --zone="$zone" --worker=all --command="
    export PATH=~/everlight-venv/bin:\$PATH:~/.local/bin
    command -v everlight >/dev/null || { echo 'Install it in ~/everlight-venv.' >&2; exit 1; }
    nohup $train >>~/everlight.log 2>&1 </dev/null &"
