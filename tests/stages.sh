# shellcheck shell=bash
# Runs the parts of a long command, in turn or in the background, and says how long each took.

say() { printf '\n==> %s\n' "$*"; }

# Runs a command, and prints its time and whether it has passed: `stage NAME COMMAND...`.
stage() {
  local name=$1 began=$SECONDS outcome=passed status
  say "$name"
  # With `||`, a shell function would go on past its first failure.
  set +e
  (
    set -e
    "${@:2}"
  )
  status=$?
  set -e
  ((status == 0)) || outcome=FAILED
  printf '<== %s: %s in %dm%02ds\n' "$name" "$outcome" $(((SECONDS - began) / 60)) $(((SECONDS - began) % 60))
  return "$status"
}

declare -A background_jobs=() background_logs=()

# Starts a stage, and keeps its output until `finish NAME`.
start() {
  background_logs[$1]=$(mktemp)
  # A process group of its own lets all of it be ended.
  set -m
  stage "$@" </dev/null &>"${background_logs[$1]}" &
  set +m
  background_jobs[$1]=$!
}

# Waits for a stage that was started, and prints its output.
finish() {
  local status=0
  wait "${background_jobs[$1]}" || status=$?
  unset "background_jobs[$1]"
  cat "${background_logs[$1]}"
  rm "${background_logs[$1]}"
  return "$status"
}

# Runs a test command on a cluster of its own, beside the usual one: `on_cluster NUMBER COMMAND...`.
on_cluster() { CLUSTER_DIR=${CLUSTER_DIR:-/var/tmp/elasti-cluster}-$1 KEEP_CLUSTER='' "${@:2}"; }

# Ends the stages that nobody will finish, because another has failed.
abandon_stages() {
  local name
  for name in "${!background_jobs[@]}"; do
    kill -- "-${background_jobs[$name]}" 2>/dev/null || true
    rm -f "${background_logs[$name]}"
  done
}
trap abandon_stages EXIT
