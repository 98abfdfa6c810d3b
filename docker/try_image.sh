#!/usr/bin/env bash
# Usage: try_image.sh IMAGE
# Tries an image of buildah's where there is no Docker engine. As root, it runs the demo and a job
# of two ranks, which it stops and resumes: with an unknown user id, a read-only root, Docker's
# 64 MiB of shared memory, and no network.
set -euo pipefail

if [[ ${2:-} != --inside ]]; then
  exec unshare --mount --net --pid --mount-proc --fork --kill-child bash "$0" "$1" --inside
fi
container=$(buildah from "$1")
root=$(buildah mount "$container")
view=$(mktemp -d)
trap 'umount --lazy "$view"; rmdir "$view"; buildah rm "$container" >/dev/null' EXIT
setting() { buildah inspect --type image --format "{{range .OCIv1.Config.$2}}{{println .}}{{end}}" "$1"; }
mapfile -t variables < <(setting "$1" Env | grep .)
mapfile -t entry < <(setting "$1" Entrypoint | grep .)

ip link set lo up
echo "127.0.0.1 localhost $HOSTNAME" >"$root/etc/hosts" # An engine would supply this.
mount --bind --read-only "$root" "$view"
mount --rbind /dev "$view/dev"
mount --types proc proc "$view/proc"
mount --types tmpfs --options size=64m tmpfs "$view/dev/shm"
for folder in tmp work cache; do
  mount --types tmpfs tmpfs "$view/$folder"
done
run=(env --ignore-environment "${variables[@]}" OMP_NUM_THREADS=1 "$(command -v unshare)")
run+=(--root="$view" --wd=/work --setuid=4321 --setgid=4321 "${entry[@]}")

"${run[@]}" mmvisreason demo
job=(dist_train.sh mask_rcnn_rla14_scenes 2 --resume --work-dir two --max-iters 20)
job+=(--cfg-options train_dataloader.num_workers=1 default_hooks.logger.interval=1)
"${run[@]}" "${job[@]}" &
until grep --quiet --no-messages 'Epoch(train)' "$view"/work/two/*/*.log; do
  kill -0 $!
  sleep 0.1
done
kill -TERM $!
wait $! || (($? == 143))
"${run[@]}" "${job[@]}"
echo "The image works."
