#!/usr/bin/env bash
# Build the CPU image and scan in it, as its own user and as a stranger. It needs root on Debian, but no
# container engine and no registry: buildah builds on a base that mmdebstrap makes.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/system-packages.sh buildah mmdebstrap
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
buildah() { command buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"; }
export BUILDAH_ISOLATION=chroot

cat /etc/apt/sources.list.d/*.sources >"$work/base.sources" 2>/dev/null || true
mirror=$(awk '/^URIs:/ { print $2; exit }' "$work/base.sources")
mmdebstrap --quiet --variant=apt --include=python3-venv,ca-certificates bookworm "$work/base.tar" ${mirror:+"$mirror"}
base=$(buildah from scratch)
buildah add --quiet "$base" "$work/base.tar" / >/dev/null
# The build finds packages as this machine's pip does.
mounts=(--volume /etc/ssl/certs:/etc/ssl/certs:ro)
settings=(--env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin --env PIP_CERT=/etc/ssl/certs/ca-certificates.crt)
if [ -d "${PIP_FIND_LINKS:-}" ]; then
  mounts+=(--volume "$PIP_FIND_LINKS:/wheels:ro")
  settings+=(--env PIP_FIND_LINKS=/wheels)
  mounts+=(--build-arg CPU_TORCH_INDEX=)
fi
buildah config "${settings[@]}" "$base"
buildah commit --quiet --rm "$base" ckptdiff-base >/dev/null
buildah build --quiet --build-arg BASE=localhost/ckptdiff-base "${mounts[@]}" --tag ckptdiff . >"$work/build.log" 2>&1 ||
  { tail -40 "$work/build.log"; exit 1; }

[ "$(buildah inspect --format '{{.OCIv1.Config.Entrypoint}}' ckptdiff)" = "[ckptdiff]" ]
container=$(buildah from ckptdiff)
[ "$(buildah run "$container" -- id -u)" != 0 ]
for user in 10001:10001 4242:4242; do
  store=$(mktemp -d -p "$work")
  chmod 777 "$store"
  run() {
    buildah run --user "$user" --volume "$PWD/tests/data/zoo/hf_trainer/runs:/checkpoints:ro" --volume "$store:/store" \
      "$container" -- ckptdiff "$@"
  }
  run scan /checkpoints 2>"$work/warnings"
  if [ -s "$work/warnings" ]; then cat "$work/warnings"; exit 1; fi # such as that it had to compile
  [ "$(run sql 'select count(*) as n from moments' --format json)" = '[{"n": 84}]' ]
done
run flow run /checkpoints
run report --out /tmp/report.html
echo "The image passed."
