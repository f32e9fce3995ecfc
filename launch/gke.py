#!/usr/bin/env python3
"""Runs `everlight train` as an indexed job on GKE, one pod a node. Its arguments follow `--`:

    launch/gke.py --image IMAGE --nodes 1 --gpus 8 --accelerator nvidia-h100-80gb -- \\
        generator --config paper --data gs://BUCKET/data --workdir gs://BUCKET/run
    launch/gke.py --image IMAGE --accelerator tpu-v6e-slice --topology 4x4 -- ...

The image needs this project's `train` extra, and jax[cuda13] or jax[tpu]. Each call makes a job of
its own, so a second stage or a resumed run needs no cleaning up first.
Checked against Kubernetes' schemas and a stand-in for kubectl; no real cluster has run it.
"""

import argparse
import json
import math
import re
import secrets
import subprocess
import sys
from typing import Any

PORT = 8476
GKE = "cloud.google.com/gke-"


def manifest(options: argparse.Namespace, name: str) -> dict[str, Any]:
    container, selector = _tpus(options) if options.topology else _gpus(options, name)
    container |= {
        "name": "train",
        "image": options.image,
        # Kubernetes expands $(NAME) in arguments, and reads $$ as one dollar sign.
        "args": [argument.replace("$", "$$") for argument in options.arguments],
        "volumeMounts": [{"name": "memory", "mountPath": "/dev/shm"}],  # The default is too small.
    }
    volumes: list[Any] = [{"name": "memory", "emptyDir": {"medium": "Memory"}}]
    if options.claim:
        container["volumeMounts"].append({"name": "shared", "mountPath": "/shared"})
        volumes.append({"name": "shared", "persistentVolumeClaim": {"claimName": options.claim}})
    pod = {
        "subdomain": name,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 120,  # Time to save after SIGTERM.
        "serviceAccountName": options.service_account,
        "nodeSelector": selector | dict(options.selector),
        "containers": [container],
        "volumes": volumes,
    }
    rules = [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [2]}},  # A wrong call.
        # It saved and stopped because another pod was pre-empted.
        {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [143]}},
    ]
    job = {
        "completionMode": "Indexed",
        "completions": options.nodes,
        "parallelism": options.nodes,
        "backoffLimit": 20 * options.nodes,  # A node that dies fails every pod.
        "podFailurePolicy": {"rules": rules},
        "template": {"spec": pod},
    }
    # A service with no address of its own gives each pod a host name.
    service = {"clusterIP": "None", "publishNotReadyAddresses": True}
    service |= {"selector": {"job-name": name}}
    about = {"name": name, "labels": {"app": "everlight"}}
    items = [
        {"apiVersion": version, "kind": kind, "metadata": about, "spec": spec}
        for version, kind, spec in (("v1", "Service", service), ("batch/v1", "Job", job))
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _gpus(options: argparse.Namespace, name: str) -> tuple[dict[str, Any], dict[str, str]]:
    index = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
    container = {
        "command": ["everlight", "train", "--platform", "gpu"],
        "env": [
            {"name": "LD_LIBRARY_PATH", "value": "/usr/local/nvidia/lib64"},  # GKE's driver.
            {"name": "EVERLIGHT_COORDINATOR", "value": f"{name}-0.{name}:{PORT}"},
            {"name": "EVERLIGHT_PROCESSES", "value": str(options.nodes)},
            {"name": "EVERLIGHT_PROCESS_ID", "valueFrom": {"fieldRef": {"fieldPath": index}}},
        ],
        "resources": {"limits": {"nvidia.com/gpu": str(options.gpus)}},
    }
    return container, {f"{GKE}accelerator": options.accelerator} if options.accelerator else {}


def _tpus(options: argparse.Namespace) -> tuple[dict[str, Any], dict[str, str]]:
    """GKE tells the pods of an indexed job each other's names, where JAX looks for them."""
    joining = ["--distributed"] if options.nodes > 1 else []
    container = {
        "command": ["everlight", "train", "--platform", "tpu", *joining],
        "resources": {"limits": {"google.com/tpu": str(options.chips)}},
    }
    labels = {"accelerator": options.accelerator, "topology": options.topology}
    return container, {f"{GKE}tpu-{key}": value for key, value in labels.items()}


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError("give a whole number above zero")
    return int(text)


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write KEY=VALUE")
    return key, value


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--image", required=True)
    add("--name", default="everlight", help="the start of the job's name")
    add("--accelerator", help="GKE's name for the GPU or TPU")
    add("--nodes", type=_count, help="of GPUs; 1 by default")
    add("--gpus", type=_count, default=8, help="on each node")
    add("--topology", help="of a TPU slice, such as 4x4")
    add("--chips", type=_count, default=4, help="on each TPU node")
    add("--selector", type=_label, action="append", default=[], metavar="KEY=VALUE")
    add("--service-account", default="default", help="one that may use the bucket")
    add("--claim", help="a ReadWriteMany volume claim, to mount at /shared")
    add("arguments", nargs="+", help="of everlight train")
    options = parser.parse_args()
    # With the suffix and a pod's index, it must fit a host name's 63 characters.
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,44}", options.name):
        parser.error("--name takes up to 45 lower-case letters, digits and hyphens, a letter first")
    if options.topology:
        if not (options.accelerator and re.fullmatch(r"[1-9]\d*(x[1-9]\d*)+", options.topology)):
            parser.error("a TPU slice needs --accelerator, and a --topology such as 4x4")
        total = math.prod(map(int, options.topology.split("x")))
        options.chips = min(options.chips, total)
        nodes, rest = divmod(total, options.chips)
        if rest or options.nodes not in (None, nodes):
            parser.error(f"{options.topology} has {total} chips. Check --chips and --nodes")
        options.nodes = nodes
    elif (options.accelerator or "").startswith("tpu"):
        parser.error("a TPU slice needs a --topology, such as 4x4")
    options.nodes = options.nodes or 1
    return options


def main() -> int:
    options = parse()
    document = json.dumps(manifest(options, f"{options.name}-{secrets.token_hex(3)}"))
    return subprocess.run(["kubectl", "create", "-f", "-"], input=document, text=True).returncode


if __name__ == "__main__":
    sys.exit(main())
