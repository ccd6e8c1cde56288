"""Checks the files in deploy/ against their schemas, each other and habitus, and that each check can fail."""

import copy
import gzip
import json
import re
import shlex
import tomllib
from importlib import metadata
from pathlib import Path

import jsonschema
import pytest
import typer
from packaging.requirements import Requirement
from ruamel.yaml import YAML

from habitus._cli import app
from habitus.core.errors import InputError
from habitus.orchestration.config.files import read_config

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
JOB = YAML(typ="safe").load(DEPLOY / "rayjob.yaml")
CLUSTER = YAML(typ="safe").load(DEPLOY / "cluster.yaml")

RAY = "spec.rayClusterSpec"
HEAD = f"{RAY}.headGroupSpec.template.spec"
LEARNERS, ACTORS = f"{RAY}.workerGroupSpecs.0", f"{RAY}.workerGroupSpecs.1"


def at(tree, path):
    for key in filter(None, path.split(".")):
        tree = tree[int(key) if key.isdecimal() else key]
    return tree


def changed(tree, path, value):
    """A copy with one value set, or removed if it is None."""
    tree = copy.deepcopy(tree)
    parent, _, key = path.rpartition(".")
    if value is None:
        del at(tree, parent)[key]
    else:
        at(tree, parent)[key] = value
    return tree


def closed(schema):
    """Kubernetes refuses keys that a resource's schema does not list, where JSON Schema lets them by."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {key: closed(value) for key, value in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    if "items" in schema:
        schema["items"] = closed(schema["items"])
    return schema


@pytest.fixture(scope="module")
def job_schema():
    packed = Path(__file__).parent / "data" / "rayjob.schema.json.gz"
    return jsonschema.Draft4Validator(closed(json.loads(gzip.decompress(packed.read_bytes()))))


@pytest.fixture(scope="module")
def cluster_schema():
    path = metadata.distribution("ray").locate_file("ray/autoscaler/ray-schema.json")
    return jsonschema.Draft7Validator(json.loads(path.read_text()))


def test_the_job_fits_kuberays_schema(job_schema):
    job_schema.validate(JOB)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("spec.backofLimit", 1),
        (f"{ACTORS}.template.spec.containers.0.imag", "a"),
        (f"{RAY}.authOptions.mode", "password"),
        (f"{RAY}.headGroupSpec.rayStartParams.num-cpus", 0),
        (f"{ACTORS}.groupName", None),
    ],
)
def test_kuberays_schema_rejects_a_broken_job(job_schema, path, value):
    assert not job_schema.is_valid(changed(JOB, path, value))


def test_the_cluster_fits_rays_schema(cluster_schema):
    cluster_schema.validate(CLUSTER)
    types = CLUSTER["available_node_types"]
    assert CLUSTER["head_node_type"] in types
    assert CLUSTER["max_workers"] >= sum(node.get("max_workers", 0) for node in types.values())


@pytest.mark.parametrize(
    ("path", "value"),
    [("max_worker", 1), ("auth_mode", "password"), ("available_node_types.actor.max_workers", "2"), ("provider", None)],
)
def test_rays_schema_rejects_a_broken_cluster(cluster_schema, path, value):
    assert not cluster_schema.is_valid(changed(CLUSTER, path, value))


def train_options(words):
    """Read by the real command line, which does not run the command."""
    return typer.main.get_command(app).commands["train"].make_context("train", [*words]).params


def train_config(words):
    options = train_options(words)
    return read_config(options["config"], options["overrides"] or ())


def words_after(marker, text):
    """The arguments of each example in `text` that begins with `marker`."""
    joined = re.sub(r"\\\n#?", "", text)
    return [shlex.split(found) for found in re.findall(rf"{re.escape(marker)} ([a-z][^'\n]* --out [^'\n]*)", joined)]


def job_words(job):
    return shlex.split(job["spec"]["entrypoint"].partition("habitus train")[2])


def seconds(pod, variable, default):
    return float(
        {entry["name"]: entry["value"] for entry in pod["containers"][0].get("env", [])}.get(variable, default)
    )


def broken_rules(job):
    """What the operator, or a resume, needs and the schema does not say."""
    spec, cluster, head = job["spec"], at(job, RAY), at(job, HEAD)
    groups, learner = cluster["workerGroupSpecs"], at(job, f"{LEARNERS}.template.spec")
    pods = [head, *(group["template"]["spec"] for group in groups)]
    auth = cluster.get("authOptions", {})
    stop_wait = seconds(head, "RAY_JOB_STOP_WAIT_TIME_S", 3)
    drain = seconds(learner, "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S", 30)
    keys, shards_keys = (pod["containers"][0].get("envFrom") for pod in (head, learner))
    scheme = re.match(r"(\w+)://", train_options(job_words(job))["out"])
    hook = head["containers"][0].get("lifecycle", {}).get("preStop")
    rules = {
        "stored version": job["apiVersion"] == "ray.io/v1",
        "token written out": auth.get("mode") == "token",
        "no Kubernetes tokens": not auth.get("enableK8sTokenAuth"),
        "the image's Ray": f'"ray[default]=={cluster.get("rayVersion")}"' in DOCKERFILE,
        "autoscaling": cluster.get("enableInTreeAutoscaling"),
        "autoscaler v2": cluster["autoscalerOptions"].get("version") == "v2",
        "no restarts in place": all(pod.get("restartPolicy", "Never") == "Never" for pod in pods),
        "bounded groups": all(g["minReplicas"] <= g["replicas"] <= g["maxReplicas"] < 2**31 - 1 for g in groups),
        "retries": spec.get("backoffLimit", 0) > 0,
        "cluster removed": spec.get("shutdownAfterJobFinishes"),
        "plain entrypoint": re.fullmatch(r"[\w .:/=-]+", spec["entrypoint"]),
        "a store that the image reaches": scheme
        and scheme[1] in re.search(r"/source\[(.*)\]", DOCKERFILE)[1].split(","),
        "keys for the head and the shards": keys and keys == shards_keys,
        "time to checkpoint": 120 <= stop_wait < head.get("terminationGracePeriodSeconds", 30),
        "learner outlasts it": stop_wait <= drain < learner.get("terminationGracePeriodSeconds", 30),
        "eviction signals": spec["entrypoint"].startswith("stoppable run ")
        and hook == {"exec": {"command": ["stoppable", "stop"]}},
    }
    return [name for name, holds in rules.items() if not holds]


def test_the_job_keeps_the_rules_that_the_schema_misses():
    assert broken_rules(JOB) == []


@pytest.mark.parametrize(
    ("rule", "path", "value"),
    [
        ("stored version", "apiVersion", "ray.io/v1alpha1"),
        ("token written out", f"{RAY}.authOptions", None),
        ("no Kubernetes tokens", f"{RAY}.authOptions.enableK8sTokenAuth", True),
        ("the image's Ray", f"{RAY}.rayVersion", "2.51.0"),
        ("autoscaling", f"{RAY}.enableInTreeAutoscaling", None),
        ("autoscaler v2", f"{RAY}.autoscalerOptions.version", None),
        ("no restarts in place", f"{ACTORS}.template.spec.restartPolicy", "Always"),
        ("bounded groups", f"{ACTORS}.maxReplicas", 2**31 - 1),  # What Kubernetes fills in if it is left out.
        ("retries", "spec.backoffLimit", None),
        ("cluster removed", "spec.shutdownAfterJobFinishes", None),
        ("plain entrypoint", "spec.entrypoint", JOB["spec"]["entrypoint"] + " 'actors={envs: 4}'"),
        ("a store that the image reaches", "spec.entrypoint", JOB["spec"]["entrypoint"].replace("s3://", "/")),
        ("a store that the image reaches", "spec.entrypoint", JOB["spec"]["entrypoint"].replace("s3://", "abfs://")),
        ("keys for the head and the shards", f"{HEAD}.containers.0.envFrom", None),
        ("keys for the head and the shards", f"{LEARNERS}.template.spec.containers.0.envFrom", None),
        ("time to checkpoint", f"{HEAD}.containers.0.env", None),
        ("time to checkpoint", f"{HEAD}.terminationGracePeriodSeconds", None),
        ("learner outlasts it", f"{LEARNERS}.template.spec.containers.0.env", None),
        ("eviction signals", f"{HEAD}.containers.0.lifecycle", None),
    ],
)
def test_each_rule_finds_a_job_that_the_schema_lets_by(job_schema, rule, path, value):
    job = changed(JOB, path, value)
    job_schema.validate(job)
    assert broken_rules(job) == [rule]


def job_groups():
    """For each group: a node's resources, the most nodes, and whether they are spot nodes."""
    for group in at(JOB, RAY)["workerGroupSpecs"]:
        pod = group["template"]["spec"]
        limits = pod["containers"][0]["resources"]["limits"]
        has = {"CPU": limits["cpu"], "GPU": limits.get("nvidia.com/gpu", 0), **group["resources"]}
        spot = "spot" in str(pod.get("nodeSelector"))
        yield {name: float(amount) for name, amount in has.items()}, group["maxReplicas"], spot


def cluster_groups():
    for node in CLUSTER["available_node_types"].values():
        yield node["resources"], node.get("max_workers", 1), "InstanceMarketOptions" in node["node_config"]


def misplaced(config, groups):
    """The roles that do not all fit, and those but actors that could land on a spot node."""
    actors, replay, learners = config.actors, config.replay, config.learners
    roles = {
        "actors": (actors.max, {"CPU": 1, **actors.resources}),
        "replay": (replay.shards + 1, replay.resources),  # The evaluator takes the same.
        "learners": (learners.count, {"CPU": learners.threads, "GPU": learners.device == "cuda", **learners.resources}),
    }
    found = []
    for role, (count, needs) in roles.items():
        room = {True: 0, False: 0}
        for has, nodes, spot in groups:
            room[spot] += nodes * min((has.get(name, 0) // n for name, n in needs.items() if n), default=count)
        if sum(room.values()) < count or (role != "actors" and room[True]):
            found.append(role)
    return found


[CLUSTER_WORDS] = words_after("habitus train", (DEPLOY / "cluster.yaml").read_text())
DEPLOYMENTS = [
    pytest.param(job_words(JOB), list(job_groups()), id="rayjob.yaml"),
    pytest.param(CLUSTER_WORDS, list(cluster_groups()), id="cluster.yaml"),
]


@pytest.mark.parametrize(("words", "groups"), DEPLOYMENTS)
def test_every_role_has_nodes_and_only_actors_have_spot_nodes(words, groups):
    config = train_config(words)
    assert misplaced(config, groups) == []
    assert train_options(words)["address"] == "auto"
    assert config.learners.device == "cuda"  # auto would not wait for the GPU's node.


@pytest.mark.parametrize(("words", "groups"), DEPLOYMENTS)
@pytest.mark.parametrize(
    ("override", "role"),
    [
        ("replay.resources.stedy=1", "replay"),
        ("replay.resources={}", "replay"),
        ("learners.count=2", "learners"),
        ("actors.max=17", "actors"),
    ],
)
def test_a_role_without_the_right_nodes_is_found(words, groups, override, role):
    assert misplaced(train_config([*words, override]), groups) == [role]


@pytest.mark.parametrize(
    ("file", "marker"),
    [
        ("deploy/slurm.sh", "deploy/slurm.sh"),
        ("docs/deploy.md", "deploy/slurm.sh"),
        ("docs/deploy.md", "habitus train"),
    ],
)
def test_the_examples_are_valid_commands(file, marker):
    examples = words_after(marker, (ROOT / file).read_text())
    assert examples
    for words in examples:
        train_config(words)
        with pytest.raises(InputError, match="cuont"):
            train_config([*words, "actors.cuont=2"])


def test_the_manual_trains_on_aws_with_the_cluster_files_command():
    assert CLUSTER_WORDS in words_after("habitus train", (ROOT / "docs" / "deploy.md").read_text())


def test_the_image_and_the_cluster_install_the_same_versions_which_the_project_allows():
    pins = r"\b(torch|ray)(?:\[default\])?==([\d.]+)"
    image = dict(re.findall(pins, DOCKERFILE))
    assert image == dict(re.findall(pins, " ".join(CLUSTER["setup_commands"])))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    allowed = {required.name: required.specifier for required in map(Requirement, project["dependencies"])}
    assert image["torch"] in allowed["torch"]
    assert image["ray"] in allowed["ray"]


def test_the_image_has_what_the_job_relies_on():
    assert re.search(r"apt-get install .*\bwget\b", DOCKERFILE)
    assert "deploy/stoppable.sh /usr/local/bin/stoppable\n" in DOCKERFILE
    assert int(re.findall(r"^USER (\S+)$", DOCKERFILE, re.MULTILINE)[-1]) > 0


def test_the_build_context_keeps_every_package():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    ignored = (ROOT / ".dockerignore").read_text().split()
    needed = [*folders, "deploy", "pyproject.toml", "README.md"]
    assert [name for name in needed if any(Path(name).match(pattern) for pattern in ignored)] == []
