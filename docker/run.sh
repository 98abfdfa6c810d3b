#!/usr/bin/env bash
# Runs a command in the image as you, with a read-only root and the current folder as /work.
#
#   DATA=/datasets/coco docker/run.sh dist_train.sh CONFIG 8 --data-root /data
#
# DATA         the folder to show as /data, read-only
# CACHE        where downloaded weights are kept (~/.cache/mmvisreason)
# DEVICES      all (the default), a list of GPUs such as 0,1, or none
# SHM_SIZE     shared memory for the loader workers (16g)
# IMAGE        mmvisreason
# DOCKER_ARGS  more options of `docker run`
set -euo pipefail

if (($# == 0)); then
  echo "usage: [DATA=DIR] $0 COMMAND [ARGUMENT ...]" >&2
  exit 2
fi
if [[ -n ${DATA:-} && ! -d $DATA ]]; then
  echo "error: DATA=$DATA is not a folder." >&2
  exit 2
fi
cache=${CACHE:-$HOME/.cache/mmvisreason}
mkdir -p "$cache"

options=(--rm --user "$(id -u):$(id -g)" --read-only --tmpfs /tmp:exec)
options+=(--shm-size "${SHM_SIZE:-16g}" --ulimit memlock=-1)
options+=(--stop-timeout 300) # `docker stop` would leave 10 seconds for the save.
for group in $(id -G); do     # Shared data is often readable by a project's group alone.
  options+=(--group-add "$group")
done

bind() { # The quotes let the path hold commas.
  options+=(--mount "type=bind,\"source=$(cd "$1" && pwd)\",target=$2")
}
bind . /work
bind "$cache" /cache
if [[ -n ${DATA:-} ]]; then
  bind "$DATA" /data,readonly
fi

case ${DEVICES:-all} in
  all) options+=(--gpus all) ;;
  none) options+=(--env CUDA_VISIBLE_DEVICES=) ;;
  *) options+=(--gpus "\"device=$DEVICES\"") ;;
esac
if [[ ${NNODES:-1} != 1 ]]; then
  options+=(--network host)
fi
for name in $(compgen -e); do
  case $name in
    NNODES | NODE_RANK | MASTER_ADDR | PORT | NCCL_* | GLOO_* | HF_HUB_OFFLINE | OMP_NUM_THREADS)
      options+=(--env "$name")
      ;;
  esac
done
read -ra more <<<"${DOCKER_ARGS:-}"

exec docker run "${options[@]}" "${more[@]}" "${IMAGE:-mmvisreason}" "$@"
