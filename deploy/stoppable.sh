#!/bin/bash
# Lets a pod's preStop hook signal the job that runs in the pod.
#   stoppable run COMMAND...   becomes COMMAND
#   stoppable stop             sends it SIGTERM, and waits until it has ended
#
# Kubernetes signals only Ray's process. `habitus stop` would not do here: the job would exit 0, and KubeRay
# would take it for finished and not retry it.
set -eu
pid_file=${TMPDIR:-/tmp}/stoppable.pid

case ${1:-} in
run)
    shift
    echo $$ >"$pid_file"
    exec "$@"
    ;;
stop)
    [[ -f $pid_file ]] || exit 0
    pid=$(<"$pid_file")
    kill -TERM "$pid" 2>/dev/null || exit 0
    while kill -0 "$pid" 2>/dev/null; do sleep 0.2; done
    ;;
*)
    echo "usage: stoppable run COMMAND... | stoppable stop" >&2
    exit 2
    ;;
esac
