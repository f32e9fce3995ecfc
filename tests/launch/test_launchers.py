"""Each launcher runs against a stand-in scheduler, which starts a stand-in `everlight` a host.

What that program was given is then parsed by the real command's options.
"""

import json
import os
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import kubernetes_validate
import pytest
import typer

from everlight_jax.cli import app

LAUNCH = Path(__file__).parents[2] / "launch"
AWKWARD = "/shared/my data; $(touch hacked) $$ 'quoted'"
ARGUMENTS = ["generator", "--config", "paper", "--data", AWKWARD, "--workdir", "/shared/run"]

EVERLIGHT = """
given = {key: value for key, value in os.environ.items() if key.startswith("EVERLIGHT_")}
with open("calls", "a") as calls:
    calls.write(json.dumps([sys.argv[1:], given]) + "\\n")
sys.exit(int(os.environ.get("STATUS", 0)))
"""
SCONTROL = """
if sys.argv[1:] == ["show", "hostnames", "node[1-2]"]:
    print("node1\\nnode2")
else:
    open("scontrol", "w").write(" ".join(sys.argv[1:]))
"""
SRUN = """
sys.exit(max(subprocess.call(sys.argv[1:], env=os.environ | {"SLURM_PROCID": n}) for n in "01"))
"""
GCLOUD = """
assert sys.argv[1:-1] == "compute tpus tpu-vm ssh slice --zone=zone --worker=all".split()
for _ in range(2):
    subprocess.check_call(["bash", "-c", sys.argv[-1].removeprefix("--command=")])
"""
KUBECTL = """
assert sys.argv[1:] == ["create", "-f", "-"]
service, job = json.load(sys.stdin)["items"]
with open(job["metadata"]["name"] + ".json", "x") as file:  # A name that is taken is refused.
    json.dump([service, job], file)
pod = job["spec"]["template"]["spec"]
assert service["metadata"]["name"] == pod["subdomain"]
assert service["spec"]["selector"] == {"job-name": job["metadata"]["name"]}
(container,) = pod["containers"]
assert {mount["name"] for mount in container["volumeMounts"]} == {v["name"] for v in pod["volumes"]}
for index in range(job["spec"]["completions"]):
    given = {entry["name"]: entry.get("value", str(index)) for entry in container.get("env", [])}
    arguments = [argument.replace("$$", "$") for argument in container["args"]]
    subprocess.check_call(container["command"] + arguments, env=os.environ | given)
"""


@pytest.fixture
def launch(tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    names = ("everlight", "scontrol", "srun", "gcloud", "kubectl")
    for name, body in zip(names, (EVERLIGHT, SCONTROL, SRUN, GCLOUD, KUBECTL), strict=True):
        (programs / name).write_text(f"#!{sys.executable}\nimport json, os, subprocess, sys{body}")
        (programs / name).chmod(0o755)

    def run(script, *arguments, **variables):
        path = os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.defpath])
        environment = {"PATH": path, "HOME": str(tmp_path), **variables}
        command = [LAUNCH / script, *arguments, *ARGUMENTS]
        return subprocess.run(command, cwd=tmp_path, env=environment, timeout=120).returncode

    return run


def hosts(folder, monkeypatch):
    """The options of `everlight train`, as each of the two hosts parses them."""
    calls = folder / "calls"
    for _ in range(600):
        if calls.exists() and calls.read_text().count("\n") == 2:
            break
        time.sleep(0.1)
    parsed = []
    for (name, *arguments), variables in map(json.loads, calls.read_text().splitlines()):
        for key, value in variables.items():
            monkeypatch.setenv(key, value)
        command = typer.main.get_command(app).commands[name]
        parsed.append(command.make_context(name, arguments).params)
    assert [str(options["data"]) for options in parsed] == [AWKWARD] * 2
    assert not (folder / "hacked").exists()
    return parsed


def places(parsed):
    keys = ("platform", "coordinator", "processes", "process_id")
    return [tuple(options[key] for key in keys) for options in parsed]


@pytest.mark.parametrize("status", [0, 1, 143])
def test_slurm_numbers_its_nodes_and_requeues_only_a_stopped_run(
    launch, tmp_path, monkeypatch, status
):
    job = {"SLURM_JOB_NODELIST": "node[1-2]", "SLURM_JOB_ID": "77", "STATUS": str(status)}
    assert launch("slurm.sh", **job) == status
    assert places(hosts(tmp_path, monkeypatch)) == [("gpu", "node1:20077", 2, n) for n in (0, 1)]
    requeued = tmp_path / "scontrol"
    assert (requeued.exists() and requeued.read_text() == "requeue 77") == (status == 143)


def jobs(folder):
    """The specs of the jobs that were created, after a check against Kubernetes' own schemas."""
    created = [json.loads(path.read_text()) for path in folder.glob("*.json")]
    for resource in sum(created, []):
        kubernetes_validate.validate(resource, "1.34", strict=True)
    return {job["metadata"]["name"]: job["spec"] for _, job in created}


def test_gke_points_every_gpu_pod_at_the_first(launch, tmp_path, monkeypatch):
    options = "--image=i", "--claim=c", "--nodes=2", "--name=run", "--accelerator=nvidia-l4"
    assert launch("gke.py", *options, "--") == 0
    ((name, job),) = jobs(tmp_path).items()
    expected = [("gpu", f"{name}-0.{name}:8476", 2, number) for number in (0, 1)]
    assert places(hosts(tmp_path, monkeypatch)) == expected
    pod = job["template"]["spec"]
    assert pod["nodeSelector"] == {"cloud.google.com/gke-accelerator": "nvidia-l4"}
    driver = {"name": "LD_LIBRARY_PATH", "value": "/usr/local/nvidia/lib64"}
    assert driver in pod["containers"][0]["env"]
    first = job["podFailurePolicy"]["rules"][0]  # The first that matches decides.
    assert (first["action"], first["onPodConditions"][0]["type"]) == ("Ignore", "DisruptionTarget")


def test_gke_fills_a_tpu_slice_and_takes_the_same_call_twice(launch, tmp_path, monkeypatch):
    options = "--image=i", "--accelerator=tpu7x", "--topology=2x2x2", "--selector=pool=a", "--"
    assert launch("gke.py", *options) == 0
    first, second = hosts(tmp_path, monkeypatch)
    assert first == second and first["distributed"] and first["platform"] == "tpu"
    assert launch("gke.py", *options) == 0
    job, _ = jobs(tmp_path).values()
    pod = job["template"]["spec"]
    assert pod["containers"][0]["resources"] == {"limits": {"google.com/tpu": "4"}}
    assert pod["nodeSelector"] == {
        "cloud.google.com/gke-tpu-accelerator": "tpu7x",
        "cloud.google.com/gke-tpu-topology": "2x2x2",
        "pool": "a",
    }


@pytest.mark.parametrize(
    "wrong",
    ["--name=My_Run", "--topology=4x4", "--accelerator=tpu7x", "--nodes=0", "--selector=pool"],
)
def test_gke_creates_nothing_for_a_wrong_call(launch, tmp_path, wrong):
    assert launch("gke.py", "--image=i", wrong, "--") == 2
    assert not jobs(tmp_path)


def test_the_scripts_pass_shellcheck():
    shellcheck = Path(sysconfig.get_path("scripts"), "shellcheck")
    subprocess.run([shellcheck, *LAUNCH.glob("*.sh")], check=True)


def test_cloud_tpu_starts_the_same_command_on_every_host(launch, tmp_path, monkeypatch):
    venv = tmp_path / "everlight-venv" / "bin"
    venv.mkdir(parents=True)
    (tmp_path / "bin" / "everlight").rename(venv / "everlight")
    assert launch("cloud_tpu.sh", "slice", "zone") == 0
    first, second = hosts(tmp_path, monkeypatch)
    assert first == second
    assert first["distributed"] and first["platform"] == "tpu"
