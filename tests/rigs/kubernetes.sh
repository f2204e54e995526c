#!/bin/bash
# A Kubernetes cluster in namespaces of its own, which lasts until any of its parts ends. kubernetes.py runs this.
# PARTS holds the programs, and FOLDER the credentials and logs. With KUBELET set there is also a node, "rig".
set -euo pipefail
PATH=$PARTS/env/bin:$PARTS/deb/usr/bin:$PARTS/deb/usr/sbin:$PATH:/usr/sbin:/sbin
CONTROLLERS="cpu cpuacct cpuset memory devices freezer blkio pids systemd"
STATE=$FOLDER/state
IP=10.99.0.1

outside() {
  groups=() child=
  trap remove EXIT
  trap 'exit 143' TERM INT HUP
  for controller in ${KUBELET:+$CONTROLLERS}; do # Each is a child of the cgroup that we are in.
    group=/sys/fs/cgroup/$controller$(grep -E "[:,=]${controller}[:,]" /proc/self/cgroup | cut -d: -f3)/armada-rig-$$
    [ -d "$group" ] || mkdir "$group"
    groups+=("$group")
    if [ "$controller" = cpuset ]; then
      for file in cpus mems; do cat "$group/../cpuset.$file" >"$group/cpuset.$file"; done
    fi
  done
  (
    for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
    exec unshare --net --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc bash "$0" "$@"
  ) &
  child=$!
  wait $child || true
  child=
}

remove() {
  set +e
  [ -n "$child" ] && kill -KILL "$child" && wait "$child"
  for group in "${groups[@]}"; do
    for _ in $(seq 100); do
      [ -d "$group" ] && ! find "$group" -depth -type d -delete 2>/dev/null || break
      sleep .1
    done
    [ ! -d "$group" ] || echo "left behind: $group"
  done
}

# As process 1 of the namespaces: when it exits, every process and mount in them goes too.
inside() {
  unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY
  hostname rig
  ip link set lo up
  ip addr add $IP/32 dev lo
  mkdir -p "$STATE"
  mount -t tmpfs tmpfs "$STATE"
  etcd --data-dir "$STATE/etcd" --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
    --listen-peer-urls http://127.0.0.1:2380 --initial-advertise-peer-urls http://127.0.0.1:2380 \
    --initial-cluster default=http://127.0.0.1:2380 --log-level warn &
  while api_server || [ -e "$FOLDER/api-server-is-down" ]; do
    until [ -e "$FOLDER/api-server-may-start" ]; do sleep .1; done
    rm "$FOLDER/api-server-is-down" "$FOLDER/api-server-may-start"
  done &
  if [ -n "${KUBELET:-}" ]; then
    hide_the_host
    start_containerd
    start_kubelet &
  fi
  "$@" &
  wait -n
}

api_server() {
  kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --secure-port "$PORT" \
    --advertise-address $IP --tls-cert-file "$FOLDER/tls.crt" --tls-private-key-file "$FOLDER/tls.key" \
    --token-auth-file "$FOLDER/tokens.csv" --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/16 \
    --service-account-issuer https://rig.invalid --service-account-key-file "$FOLDER/tls.crt" \
    --service-account-signing-key-file "$FOLDER/tls.key" --kubelet-preferred-address-types InternalIP \
    --kubelet-client-certificate "$FOLDER/tls.crt" --kubelet-client-key "$FOLDER/tls.key" \
    --disable-admission-plugins ServiceAccount,TaintNodesByCondition
}

hide_the_host() {
  # The kubelet and containerd have these paths built in.
  for path in /run /var/lib /var/log /sys/fs/cgroup; do mount -t tmpfs tmpfs $path; done
  for controller in $CONTROLLERS; do
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "${controller/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$controller"
  done
  # The kubelet would write these for the whole machine. It gets private files that hold what it wants.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    key=${setting%=*}
    echo "${setting#*=}" >"$STATE/${key//\//.}"
    mount --bind "$STATE/${key//\//.}" "/proc/sys/$key"
  done
  mount --make-rshared / # It is private from the host by now, so this shares within the namespace only.
}

start_containerd() {
  mkdir "$STATE/cni"
  # containerd insists on an address for each pod. This hands one out, and makes no link.
  echo '{"cniVersion": "0.3.1", "name": "rig", "plugins": [{"type": "host-local", "ipam": {"subnet": "10.88.0.0/16"}}]}' \
    >"$STATE/cni/10-rig.conflist"
  cat >"$STATE/containerd.toml" <<EOF
version = 2
root = "$STATE/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "rig.local/pause:1"
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "$PARTS/deb/usr/lib/cni"
  conf_dir = "$STATE/cni"
EOF
  containerd --config "$STATE/containerd.toml" --log-level warn &
  until [ -S /run/containerd/containerd.sock ]; do
    kill -0 $!
    sleep .1
  done
  images | ctr --namespace k8s.io images import -
}

images() (
  mkdir -p "$STATE"/image/root/{bin,etc,tmp}
  cd "$STATE/image"
  chmod 1777 root/tmp
  find "$PARTS/deb" -type f -path '*/bin/busybox' -exec cp {} root/bin/ \;
  root/bin/busybox --install root/bin
  tar -C root -cf layer.tar .
  describe() {
    echo '{"architecture": "'"$(dpkg --print-architecture)"'", "os": "linux", "config": {"Env": ["PATH=/bin"], "Cmd": '"$1"'},
      "rootfs": {"type": "layers", "diff_ids": ["sha256:'"$(sha256sum layer.tar | cut -d' ' -f1)"'"]}}'
  }
  describe '["sh"]' >busybox.json
  describe '["sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]' >pause.json
  echo '[{"Config": "busybox.json", "RepoTags": ["rig.local/busybox:1", "docker.io/library/busybox:1"], "Layers": ["layer.tar"]},
    {"Config": "pause.json", "RepoTags": ["rig.local/pause:1"], "Layers": ["layer.tar"]}]' >manifest.json
  tar -c manifest.json busybox.json pause.json layer.tar
)

start_kubelet() {
  cat >"$STATE/kubelet.yaml" <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
address: $IP
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: $FOLDER/tls.crt}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: $STATE/flex
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 10Mi}
EOF
  until [ -e "$FOLDER/api-server-is-ready" ]; do sleep .1; done # Or it would back off for seconds.
  exec kubelet --config "$STATE/kubelet.yaml" --kubeconfig "$FOLDER/kubeconfig" --root-dir "$STATE/kubelet" \
    --cert-dir "$STATE/pki" --node-ip $IP
}

if [ $$ = 1 ]; then inside "$@"; else outside "$@"; fi
