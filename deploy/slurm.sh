#!/bin/bash
#SBATCH --job-name=habitus
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=0
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
#
# Starts Ray on every node of the allocation, and trains on it. The arguments are those of `habitus train`,
# less --address. Submit it with habitus's environment active:
#
#   sbatch --gpus-per-node=1 deploy/slurm.sh walker-thesis actors.count=auto actors.max=24 \
#     learners.device=cuda --out runs/walker
#
# The nodes are exclusive because Ray's ports are fixed.
set -euo pipefail

start_seconds=${HABITUS_RAY_START_SECONDS:-300}
port=6379
steps=()
trainer=
signal=

say() { echo "slurm.sh: $*" >&2; }

fail() {
    say "error: $*"
    exit 1
}

# USR1 is Slurm's warning that time is nearly up. TERM means that Slurm is ending the job, and then it is for
# Slurm to say whether the job comes back: a cancelled one must not.
on_signal() {
    [[ $signal == TERM ]] || signal=$1
    interrupted=1
    [[ -z $trainer ]] || kill -TERM "$trainer" 2>/dev/null || true
}

start_ray() {
    local node=$1
    shift
    # A step inherits neither the job's CPUs nor, after `sbatch --export`, this script's environment.
    srun --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$SLURM_CPUS_PER_TASK" --export=ALL \
        ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "$@" &
    steps+=("$!")
}

end_ray() {
    ((${#steps[@]})) || return 0
    kill -TERM "${steps[@]}" 2>/dev/null || true
    wait "${steps[@]}" || true
    steps=()
}

has_nodes() {
    timeout 60 python -c '
import sys, ray
ray.init(address=sys.argv[1], logging_level="ERROR")
alive = sum(node["Alive"] for node in ray.nodes())
sys.exit(0 if alive >= int(sys.argv[2]) else f"{alive} of {sys.argv[2]} nodes have joined.")
' "$address" "$1" 2>&1
}

check_signal() {
    [[ $signal != TERM ]] || exit 143
    # To requeue a job that never reaches training would repeat it for ever.
    [[ -z $signal ]] || fail "Slurm's warning came before training began. Raise --time."
}

await_nodes() {
    local deadline=$((SECONDS + start_seconds)) answer step
    until answer=$(has_nodes "$1"); do
        check_signal
        for step in "${steps[@]}"; do
            kill -0 "$step" 2>/dev/null || fail "Ray did not start on one of the nodes. Its output is above."
        done
        ((SECONDS < deadline)) || fail "Ray did not start in $start_seconds s (HABITUS_RAY_START_SECONDS). $answer"
        sleep 0.2 || true
    done
    check_signal
}

trap 'on_signal USR1' USR1
trap 'on_signal TERM' TERM
trap end_ray EXIT

head_ip=$(python -c 'import ray; print(ray.util.get_node_ip_address())') ||
    fail "python cannot import Ray. Activate habitus's environment, and submit the job again."
address=$head_ip:$port

# Bad input ends the job here, before Ray is started.
habitus train "$@" --address "$address" --dry-run >/dev/null

# The token is new for each job. It travels in the environment alone, and not even `bash -x` may print it.
set +x
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# A job's TMPDIR is often too long for a socket's path, and /tmp/ray may be another user's.
export RAY_TMPDIR=${RAY_TMPDIR:-/tmp/ray-$UID}

nodes=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
# habitus runs on this node, so this is the head.
start_ray "$SLURMD_NODENAME" --head --node-ip-address="$head_ip" --port="$port" --include-dashboard=false
await_nodes 1
for node in $nodes; do
    [[ $node == "$SLURMD_NODENAME" ]] || start_ray "$node" --address="$address"
done
# habitus chooses the learners' device from the nodes that it finds at the start.
await_nodes "${#steps[@]}"

# In the background, because bash runs no trap while a command is in the foreground.
habitus train "$@" --address "$address" &
trainer=$!
[[ -z $signal ]] || on_signal "$signal"

# A signal ends `wait` early, while the checkpoint is still being written.
interrupted=1
while ((interrupted)); do
    interrupted=0 status=0
    wait "$trainer" || status=$?
done
trainer=
end_ray

if [[ $signal == USR1 && $status != 0 && $status != 2 ]]; then
    say "Requeueing job $SLURM_JOB_ID, which will resume from the last checkpoint."
    scontrol requeue "$SLURM_JOB_ID" || fail "the job could not be requeued. Submit it again to resume the run."
fi
exit "$status"
