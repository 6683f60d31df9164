# shellcheck shell=bash
# Keeps the pods' cgroups apart from the host's, from other clusters', and from other nodes'. A kubelet ends any pod that
# it finds under its cgroup root and does not know.
#
# On cgroup v1 the cluster's cgroup nests under the caller's own. On v2, a cgroup that has processes cannot give
# controllers to its children, so the cluster's is at the top of the tree.

CONTROLLERS=(cpu cpuset memory pids)
OWN_CGROUP=$(basename "$CLUSTER_DIR")

is_cgroup_v2() { [[ -f /sys/fs/cgroup/cgroup.controllers ]]; }

cgroup_obstacles() {
  local controller offered=/sys/fs/cgroup/cgroup.controllers missing=()
  # Only the host's real root has no type. It alone may have both processes and controllers for its children.
  [[ ! -e /sys/fs/cgroup/cgroup.type ]] || offered=/sys/fs/cgroup/cgroup.subtree_control
  for controller in "${CONTROLLERS[@]}"; do
    if is_cgroup_v2; then
      grep -qw "$controller" "$offered" || missing+=("$controller")
    else
      [[ -n $(findmnt -n -t cgroup -O "$controller") ]] || missing+=("$controller")
    fi
  done
  ((${#missing[@]} == 0)) ||
    echo "/sys/fs/cgroup offers no controller for ${missing[*]}. Give a container --cgroupns host; on a host, enable them in the kernel."
}

# Prints a process's folder in each v1 hierarchy. It reads what /proc/PID/cgroup says.
v1_folders() {
  local controller path
  while IFS=: read -r _ controller path; do
    controller=${controller#name=}
    [[ ! -d /sys/fs/cgroup/${controller:-unified} ]] || echo "/sys/fs/cgroup/${controller:-unified}${path%/}"
  done
}

# Takes a folder. A new v1 cpuset has no processors until it is given its parent's.
make_cgroup() {
  local file
  mkdir -p "$1"
  if is_cgroup_v2; then
    echo "${CONTROLLERS[*]/#/+}" >"$1/../cgroup.subtree_control"
  elif [[ -f $1/cpuset.cpus ]]; then
    for file in cpuset.cpus cpuset.mems; do cat "$1/../$file" >"$1/$file"; done
  fi
}

enter_own_cgroup() {
  local parent parents=/sys/fs/cgroup
  is_cgroup_v2 || parents=$(v1_folders </proc/self/cgroup)
  for parent in $parents; do
    make_cgroup "$parent/$OWN_CGROUP"
    echo "$BASHPID" >"$parent/$OWN_CGROUP/cgroup.procs"
  done
}

# Inside a cgroup namespace, a new mount shows only the cluster's own part of the tree.
remount_cgroups() {
  local path type options
  findmnt -rn -t cgroup,cgroup2 -o TARGET,FSTYPE,FS-OPTIONS | while read -r path type options; do
    umount --recursive "$path"
    mount -t "$type" -o "$options" "$type" "$path"
  done
  is_cgroup_v2 || return 0
  mkdir -p /sys/fs/cgroup/components
  echo "$BASHPID" >/sys/fs/cgroup/components/cgroup.procs
}

# Takes a node's name, which is its kubelet's cgroup root.
make_node_cgroup() {
  local root
  for root in $(findmnt -rn -t cgroup,cgroup2 -o TARGET); do make_cgroup "$root/$1"; done
  # On v1 each thread of the control plane and of the tests would weigh as much as all the pods together, and a busy
  # machine would starve those that request nothing. A real node has its daemons in one cgroup.
  is_cgroup_v2 || echo 16384 >"$(findmnt -n -t cgroup -O cpu -o TARGET)/$1/cpu.shares"
}

# Takes what /proc/PID/cgroup said of the cluster's init process, which has ended.
remove_cgroups() {
  local folder folders=/sys/fs/cgroup/$OWN_CGROUP
  is_cgroup_v2 || folders=$(v1_folders <<<"$1" | grep "/$OWN_CGROUP\$")
  for folder in $folders; do find "$folder" -depth -type d -delete 2>/dev/null || true; done
}
