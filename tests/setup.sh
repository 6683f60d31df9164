# shellcheck shell=bash
# What the test, demo and benchmark commands share. They source it from the project's root.

say() { printf '\n==> %s\n' "$*"; }

# Builds with the given Cargo flags, starts the cluster, and loads the program from target/$1 as an image.
# The cluster is removed on exit, unless KEEP_CLUSTER is set.
start_cluster() {
  local profile=$1
  shift
  say "Installing the cluster's programs"
  tests/cluster install
  say "Building"
  cargo build --locked "$@"
  say "Starting the cluster"
  [[ -n ${KEEP_CLUSTER:-} ]] || trap 'tests/cluster down' EXIT
  tests/cluster up
  export BUILD_DIR=${CARGO_TARGET_DIR:-$PWD/target}/$profile
  # A tag for each build makes Helm replace the pods of a cluster that was kept.
  ELASTI_TAG=build-$(sha256sum <"$BUILD_DIR/elasti" | cut -c-12)
  export ELASTI_TAG
  tests/cluster image "local/elasti:$ELASTI_TAG" "$BUILD_DIR/elasti"
  tests/cluster image local/prometheus:test prometheus
  tests/cluster image docker.io/library/busybox:1.37 busybox
}

load_test_images() {
  tests/programs
  tests/cluster image local/fixture:test "$BUILD_DIR/fixture"
  tests/cluster image local/peers:test busybox etcd openssl haproxy nginx ngx_stream_module.so
  tests/cluster image docker.io/library/memcached:1.6 memcached
  tests/images
}
