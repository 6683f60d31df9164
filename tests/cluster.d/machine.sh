# shellcheck shell=bash
# What the cluster needs of this machine, and the programs that it installs there.

KUBERNETES_VERSION=1.34.3

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# Prints each thing that is missing, with its fix. It changes nothing that lasts.
obstacles() {
  local scratch
  grep -qsx VERSION_CODENAME=bookworm /etc/os-release ||
    echo "The container runtime and the images come from Debian 12's packages. Use Debian 12, as the image rust:1.95-bookworm does."
  find_conda >/dev/null || echo "Kubernetes comes from conda-forge. Install micromamba."
  [[ -e /proc/sys/net/bridge/bridge-nf-call-iptables ]] ||
    echo "kube-proxy must see the packets on a bridge. Run 'modprobe br_netfilter' on the host."
  [[ -e /proc/sys/net/ipv6 ]] || echo "The cluster is dual-stack. Boot the kernel without ipv6.disable=1."
  cgroup_obstacles

  if ! unshare --net --mount --pid --cgroup --fork true 2>/dev/null; then
    echo "It may not make namespaces here. Run it in a virtual machine, or in a container with --privileged."
    return
  fi
  scratch=$(mktemp -d -p "$(dirname "$CLUSTER_DIR")") || { echo "CLUSTER_DIR must be in a folder that exists."; return; }
  mkdir "$scratch"/{lower,upper,work}
  unshare --mount mount -t overlay -o "lowerdir=$scratch/lower,upperdir=$scratch/upper,workdir=$scratch/work" overlay "$scratch/lower" 2>/dev/null ||
    echo "Containers need overlay mounts in $CLUSTER_DIR. Run 'modprobe overlay' on the host, or put CLUSTER_DIR on a volume."
  rm -rf "$scratch"
}

check() {
  local found
  found=$(obstacles)
  [[ -z $found ]] || fail "this machine cannot run it:"$'\n'"- ${found//$'\n'/$'\n'- }"
}

install() {
  check
  [[ -f $CLUSTER_TOOLS/installed-2 ]] && return
  local work package verb=create
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    buildah conntrack curl iproute2 iptables libseccomp2 nftables openssl python3 >/dev/null
  [[ ! -d $CLUSTER_TOOLS/conda-meta ]] || verb=install
  "$(find_conda)" "$verb" -q -y -p "$CLUSTER_TOOLS" -c conda-forge \
    "kubernetes-server=$KUBERNETES_VERSION" "kubernetes-client=$KUBERNETES_VERSION" kubernetes-helm coredns
  # Unpacked, not installed: installing these would start daemons and displace Docker's containerd.
  work=$(mktemp -d)
  (cd "$work" && apt-get download -qq -o APT::Sandbox::User=root \
    busybox-static catatonit containerd containernetworking-plugins docker-registry etcd-server prometheus runc)
  for package in "$work"/*.deb; do dpkg -x "$package" "$DEBS"; done
  rm -rf "$work"
  touch "$CLUSTER_TOOLS/installed-2"
}
