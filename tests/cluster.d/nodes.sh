# shellcheck shell=bash
# What runs inside the cluster. The first node has the control plane. The workers have network and mount namespaces of
# their own, and share its PID namespace, so that a test can reach any process.

ALL_PODS=10.200.0.0/14,fd42:200::/48

# Runs a component, and runs it again when it ends, so that a test may kill it.
keep() {
  (while :; do "$@" >>"$CLUSTER_DIR/log/$log_prefix$1.log" 2>&1 || true; sleep 1; done) &
}

# Keeps a node's mounts and kernel settings away from the host's, and from the other nodes'.
isolate() {
  local path setting
  for path in /run /var/log /var/lib/cni /var/lib/kubelet; do
    mount --mkdir -t tmpfs tmpfs "$path"
  done
  mount --make-rshared /

  # kubelet rewrites these host-wide settings unless it finds them set, so it is shown stand-ins.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"/run/${setting//\//.}"
    mount --bind "/run/${setting//\//.}" "/proc/sys/${setting%=*}"
  done
}

start_control_plane() {
  keep etcd --data-dir etcd --unsafe-no-fsync
  keep docker-registry serve registry.yaml
  keep kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$CONTROL_IP" \
    --service-cluster-ip-range "$SERVICE_CIDR,$SERVICE_CIDR6" --authorization-mode RBAC --token-auth-file tokens.csv \
    --tls-cert-file node.crt --tls-private-key-file node.key \
    --kubelet-client-certificate node.crt --kubelet-client-key node.key \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file accounts.key \
    --service-account-signing-key-file accounts.key --kubelet-preferred-address-types InternalIP \
    --audit-policy-file audit.yaml --audit-log-path log/audit.log --audit-log-maxsize 2000 \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement
  await "the API server" kubectl get --raw /readyz
  keep kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --root-ca-file ca.crt --service-account-private-key-file accounts.key \
    --flex-volume-plugin-dir "$PWD/plugins" --kube-api-qps 200 --kube-api-burst 400 \
    --node-monitor-grace-period 5m # a test that stops the API server must not cost the node its pods
  keep kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
  keep coredns -conf Corefile
}

# Takes a node's number, and does not return.
run_node() {
  local name
  name=$(node_name "$1")
  cd "$CLUSTER_DIR/nodes/$name" || exit
  echo $$ >pid
  make_node_cgroup "$name"
  keep containerd --config containerd.toml
  await "the API server" kubectl get --raw /readyz
  keep kubelet --kubeconfig "$KUBECONFIG" --config kubelet.yaml --root-dir "$PWD/kubelet" \
    --volume-plugin-dir "$PWD/plugins" --hostname-override "$name" --node-ip "$(node_ips "$1")"
  keep kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override "$name" --cluster-cidr "$ALL_PODS" \
    --proxy-mode "$CLUSTER_PROXY" --conntrack-max-per-core 0
  [[ $CLUSTER_POLICIES == ignored ]] || keep python3 "$SELF.d/policies.py" "https://$CONTROL_IP:6443"
  exec catatonit -P
}

# The cluster's init process begins here.
boot() {
  enter_own_cgroup
  exec unshare --cgroup "$SELF" first_node
}

first_node() {
  local log_prefix='' pid number
  cd "$CLUSTER_DIR" || exit
  read -r pid _ </proc/self/stat # still the host's /proc, so the host's view of this PID
  mount -t proc proc /proc
  remount_cgroups
  mount --bind resolv.conf /etc/resolv.conf
  echo "$pid" >pid

  make_bridge 1
  if ((CLUSTER_NODES > 1)); then
    make_switch
    plug_in 1
  fi
  isolate
  for number in $(seq 2 "$CLUSTER_NODES"); do unshare --net --mount "$SELF" worker "$number" & done
  start_control_plane
  run_node 1
}

worker() {
  local log_prefix=node$1-
  isolate
  make_bridge "$1"
  plug_in "$1"
  run_node "$1"
}
