# shellcheck shell=bash
# What the test, demo and benchmark commands share. They source it from the project's root.

REGISTRY=localhost:5000

source tests/stages.sh

# Builds the real image around a program, and pushes it to the cluster's registry with this tag.
push_elasti() {
  local program=$1 tag=$2 folder
  folder=$(scripts/stage "$program" "$(tests/cluster exec printenv CLUSTER_DIR)/staged")
  tests/cluster exec scripts/image "$REGISTRY/elasti:$tag" "$folder"
}

# Builds with the given Cargo flags, starts the cluster, and pushes the image of the program in target/$1.
# The cluster is removed on exit, unless KEEP_CLUSTER is set.
start_cluster() {
  local profile=$1
  shift
  say "Installing the cluster's programs"
  tests/cluster install
  say "Building"
  cargo build --locked "$@"
  say "Starting the cluster"
  [[ -n ${KEEP_CLUSTER:-} ]] || trap 'abandon_stages; tests/cluster down' EXIT
  tests/cluster up
  export BUILD_DIR=${CARGO_TARGET_DIR:-$PWD/target}/$profile
  # A tag for each build makes Helm replace the pods of a cluster that was kept.
  ELASTI_TAG=build-$(sha256sum <"$BUILD_DIR/elasti" | cut -c-12)
  export ELASTI_TAG
  push_elasti "$BUILD_DIR/elasti" "$ELASTI_TAG"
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

# Runs the cluster's tests with these arguments. They mostly wait, so more run at once than there are cores.
test_on_cluster() {
  RUST_TEST_THREADS=${RUST_TEST_THREADS:-6} RUST_BACKTRACE=0 \
    stage "Tests on the cluster" cargo --config "target.'cfg(unix)'.runner = ['$PWD/tests/cluster', 'exec']" test --locked --test e2e -- "$@"
}
