#!/usr/bin/env python3
"""Runs `everlight train` as an indexed job on GKE, one pod a GPU node. Arguments follow `--`:

    launch/gke.py --image IMAGE --claim CLAIM --nodes 1 --gpus 8 -- \\
        generator --config paper --data /shared/data --workdir /shared/run

The image needs everlight-jax[train] and jax[cuda13]. The claim is mounted at /shared.
Tested against a stand-in for kubectl; no real cluster has run it.
"""

import argparse
import json
import subprocess
import sys
from typing import Any

PORT = 8476


def manifest(options: argparse.Namespace) -> dict[str, Any]:
    name = options.name
    index = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
    container = {
        "name": "train",
        "image": options.image,
        "command": ["everlight", "train", "--platform", "gpu"],
        # Kubernetes expands $(NAME) in arguments, and reads $$ as one dollar sign.
        "args": [argument.replace("$", "$$") for argument in options.arguments],
        "env": [
            {"name": "EVERLIGHT_COORDINATOR", "value": f"{name}-0.{name}:{PORT}"},
            {"name": "EVERLIGHT_PROCESSES", "value": str(options.nodes)},
            {"name": "EVERLIGHT_PROCESS_ID", "valueFrom": {"fieldRef": {"fieldPath": index}}},
        ],
        "resources": {"limits": {"nvidia.com/gpu": options.gpus}},
        "volumeMounts": [
            {"name": "shared", "mountPath": "/shared"},
            {"name": "memory", "mountPath": "/dev/shm"},  # NCCL needs more than the default.
        ],
    }
    pod = {
        "subdomain": name,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 120,  # Time to save after SIGTERM.
        "containers": [container],
        "volumes": [
            {"name": "shared", "persistentVolumeClaim": {"claimName": options.claim}},
            {"name": "memory", "emptyDir": {"medium": "Memory"}},
        ],
    }
    wrong_call = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [2]}}
    job = {
        "completionMode": "Indexed",
        "completions": options.nodes,
        "parallelism": options.nodes,
        "backoffLimit": 20 * options.nodes,  # A pre-empted node restarts every pod.
        "podFailurePolicy": {"rules": [wrong_call]},
        "template": {"spec": pod},
    }
    # A service with no address of its own gives each pod a host name.
    service = {"clusterIP": "None", "selector": {"job-name": name}}
    items = [
        {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}
        for version, kind, spec in (("v1", "Service", service), ("batch/v1", "Job", job))
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--image", required=True)
    parser.add_argument("--claim", required=True, help="a ReadWriteMany volume claim")
    parser.add_argument("--name", default="everlight", help="of the job")
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--gpus", type=int, default=8, help="on each node")
    parser.add_argument("arguments", nargs="+", help="of everlight train")
    document = json.dumps(manifest(parser.parse_args()))
    return subprocess.run(["kubectl", "apply", "-f", "-"], input=document, text=True).returncode


if __name__ == "__main__":
    sys.exit(main())
