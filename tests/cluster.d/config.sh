# shellcheck shell=bash
# The components' keys and settings, written to the current folder.

write_config() {
  local token number
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  cat >audit.yaml <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ["system:serviceaccounts"], verbs: [create, update, patch, delete]}
  # A benchmark's own writes, which it compares with the operator's.
  - {level: Metadata, namespaces: [bench-flood], resources: [{group: apps, resources: [deployments/scale]}], verbs: [patch]}
YAML
  openssl genrsa -out accounts.key 2048 2>/dev/null
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=cluster-ca -keyout ca.key -out ca.crt 2>/dev/null
  # One certificate serves the API server and the kubelets, and is the former's identity at the latter.
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /O=system:masters/CN=node -CA ca.crt -CAkey ca.key \
    -addext basicConstraints=CA:FALSE \
    -addext "subjectAltName=IP:$CONTROL_IP,IP:$(lan_ip 2),IP:$(lan_ip 3),IP:10.96.0.1,DNS:node,DNS:kubernetes.default.svc" \
    -keyout node.key -out node.crt 2>/dev/null
  cat >kubeconfig <<YAML
apiVersion: v1
kind: Config
current-context: local
clusters: [{name: local, cluster: {server: "https://$CONTROL_IP:6443", certificate-authority: $PWD/ca.crt}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: local, context: {cluster: local, user: admin}}]
YAML
  cat >Corefile <<COREFILE
.:53 {
  bind $CONTROL_IP
  kubernetes cluster.local in-addr.arpa ip6.arpa {
    kubeconfig $KUBECONFIG local
    ttl 30
  }
  cache 30
}
COREFILE
  echo "{version: 0.1, storage: {filesystem: {rootdirectory: $PWD/registry}}, http: {addr: ':5000'}}" >registry.yaml
  printf 'nameserver %s\nsearch svc.cluster.local cluster.local\noptions ndots:5\n' "$CONTROL_IP" >resolv.conf

  for number in $(seq "$CLUSTER_NODES"); do
    mkdir -p "nodes/$(node_name "$number")/cni"
    (cd "nodes/$(node_name "$number")" && write_node_config "$number")
  done
}

write_node_config() {
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: $CLUSTER_DIR/ca.crt}}
clusterDNS: [$CONTROL_IP]
clusterDomain: cluster.local
resolvConf: ""
cgroupsPerQOS: true
cgroupRoot: /$(node_name "$1")
enforceNodeAllocatable: []
failSwapOn: false
evictionHard: {memory.available: 50Mi}
imageGCHighThresholdPercent: 100
podLogsDir: $CLUSTER_DIR/log/$(node_name "$1")-pods
maxPods: 550
YAML
  [[ $CLUSTER_KUBELETS == self-signed ]] ||
    printf 'tlsCertFile: %s\ntlsPrivateKeyFile: %s\n' "$CLUSTER_DIR"/node.{crt,key} >>kubelet.yaml
  (($1 == 1)) || echo 'registerWithTaints: [{key: test/worker, effect: NoSchedule}]' >>kubelet.yaml
  cat >containerd.toml <<TOML
version = 2
root = "$PWD/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "$PWD/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "local/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = { bin_dir = "$DEBS/usr/lib/cni", conf_dir = "$PWD/cni" }
[plugins."io.containerd.grpc.v1.cri".registry.mirrors."localhost:5000"]
endpoint = ["http://$CONTROL_IP:5000"]
TOML
  cat >cni/10-pods.conflist <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "dataDir": "$PWD/cni/leases",
    "ranges": [[{"subnet": "$(pod_prefix "$1")0/16"}], [{"subnet": "$(pod_prefix6 "$1")/64"}]],
    "routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}]}
}]}
JSON
}
