# shellcheck shell=bash disable=SC2154 # .ci/engines sets lab, self and tools
# A Kubernetes control plane, and one node that claims 64 CPUs and runs real pods,
# on a bridge inside the lab's network.
#
#   KUBECONFIG                an administrator's
#   MILLRACE_KUBE_IMAGE       a shell, a few commands and the C library, already on the node
#   MILLRACE_KUBE_APISERVER   a file with the API server's process id: kill it, and it starts again

controllers=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)

install_kube() {
	[[ -d /sys/fs/cgroup/memory ]] || die "the Kubernetes node needs cgroup v1; leave it out with -e slurm,s3"
	need_debian containerd runc containernetworking-plugins openssl
	need_conda kube 'kubernetes-server=1.34' 'kubernetes-node=1.34' 'kubernetes-client=1.34' etcd
	PATH=$tools/kube/bin:$PATH # ahead of any kubectl that the machine has
}

start_kube() {
	local dir=$lab/kube token
	mkdir -p "$dir/etcd"
	mount -t tmpfs -o mode=700 none "$dir/etcd"
	unset "${!KUBERNETES_@}"
	export KUBECONFIG=$dir/kubeconfig KUBECACHEDIR=$dir/cache \
		MILLRACE_KUBE_IMAGE=localhost/worker:1 MILLRACE_KUBE_APISERVER=$lab/pids/apiserver
	openssl genrsa -out "$dir/accounts.key" 2048 2>/dev/null
	token=$(openssl rand -hex 16)
	echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"
	cat >"$KUBECONFIG" <<-END
		apiVersion: v1
		kind: Config
		clusters: [{name: lab, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $dir/certs/apiserver.crt}}]
		users: [{name: admin, user: {token: "$token"}}]
		contexts: [{name: lab, context: {cluster: lab, user: admin}}]
		current-context: lab
	END
	serve etcd etcd --data-dir "$dir/etcd" --listen-peer-urls http://127.0.0.1:2380 \
		--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
	serve apiserver-keeper keep_apiserver "$dir"
}

keep_apiserver() {
	while sleep 0.2; do
		# This etcd is too old to feed the watch cache.
		serve apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --watch-cache=false \
			--bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port 6443 --cert-dir "$1/certs" \
			--endpoint-reconciler-type none --service-cluster-ip-range 127.1.0.0/24 \
			--token-auth-file "$1/tokens.csv" --authorization-mode RBAC \
			--service-account-key-file "$1/accounts.key" --service-account-signing-key-file "$1/accounts.key" \
			--service-account-issuer https://127.0.0.1:6443 --kubelet-preferred-address-types InternalIP \
			--disable-admission-plugins TaintNodesByCondition
		wait $! || true
	done
}

await_kube() {
	local client=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 --kube-api-qps 1000 --kube-api-burst 1000)
	local loops=(job daemonset garbagecollector podgc ttl-after-finished persistentvolume-binder resourcequota
		serviceaccount root-ca-cert-publisher)
	await apiserver-keeper kubectl get --raw /readyz
	# For the tests of preemption. The server refuses a pod whose class it has only just been given.
	await apiserver-keeper kubectl create priorityclass urgent --value 1000
	# It does not notice when another pod's anti-affinity stops holding a pod back, and would look again only after 5 minutes.
	serve scheduler kube-scheduler "${client[@]}" --pod-max-in-unschedulable-pods-duration 1s
	serve controllers kube-controller-manager "${client[@]}" --flex-volume-plugin-dir "$lab/kube/flex" \
		--root-ca-file "$lab/kube/certs/apiserver.crt" --controllers "$(IFS=, && echo "${loops[*]}")"
	serve kubelet "$self" --node
	await kubelet kubectl wait --for condition=Ready --timeout 2s node/127.0.0.1
}

# Becomes kubelet. It first moves into a child of its own cgroup in each
# hierarchy, and into mount and cgroup namespaces, so that kubelet's root cgroup,
# folders and sysctls are not the machine's.
node() {
	local dir=$lab/node
	if [[ ${1:-} != isolated ]]; then
		mkdir "$dir"
		enter_child_cgroups kube "${controllers[@]}" unified
		exec unshare --mount --cgroup "$self" --node isolated
	fi
	cd "$dir" || exit
	isolate_node
	claim_cpus 64
	write_node_config "$dir"
	serve containerd containerd -c containerd.toml
	await containerd ctr -a containerd.sock version
	import_image "$MILLRACE_KUBE_IMAGE"
	exec kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --root-dir "$dir/kubelet" \
		--cert-dir "$dir/pki" --hostname-override 127.0.0.1
}

isolate_node() {
	local path setting
	mount_cgroups "${controllers[@]}"
	for path in /run /var/lib /var/log; do mount -t tmpfs none "$path"; done
	# kubelet writes these unless it finds them set already, so it is shown files that are.
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		path=sysctl-$(basename "${setting%=*}")
		echo "${setting#*=}" >"$path"
		mount --bind "$path" "/proc/sys/${setting%=*}"
	done
}

# kubelet has no setting for the number of CPUs, so it is shown this machine's own
# again and again, as further NUMA nodes, until there are that many.
claim_cpus() {
	local n cpus=(/sys/devices/system/cpu/cpu[0-9]*) nodes=/sys/devices/system/node
	mount -t tmpfs none "$nodes"
	for ((n = 0; n * ${#cpus[@]} < $1; n++)); do
		mkdir "$nodes/node$n"
		ln -s "${cpus[@]}" /proc/meminfo "$nodes/node$n"
		echo 10 >"$nodes/node$n/distance"
	done
}

write_node_config() {
	cat >containerd.toml <<-END
		version = 2
		root = "$1/root"
		state = "$1/state"
		disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
		[grpc]
		address = "$1/containerd.sock"
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "$MILLRACE_KUBE_IMAGE"
		restrict_oom_score_adj = true
		disable_apparmor = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
		conf_dir = "$1/cni"
	END
	cat >kubelet.yaml <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		address: 127.0.0.1
		containerRuntimeEndpoint: unix://$1/containerd.sock
		cgroupDriver: cgroupfs
		failSwapOn: false
		oomScoreAdj: 0
		makeIPTablesUtilChains: false
		resolvConf: ""
		clusterDNS: [127.0.0.1]
		volumePluginDir: $1/flex
		imageGCHighThresholdPercent: 100
		evictionHard: {memory.available: 100Mi}
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
		authorization: {mode: AlwaysAllow}
	END
	mkdir cni
	cat >cni/pods.conf <<-END
		{"cniVersion": "0.3.1", "name": "pods", "type": "bridge", "isGateway": true,
		 "ipam": {"type": "host-local", "subnet": "10.88.0.0/16"}}
	END
}

# Makes a one-layer image from this machine's own programs. Left to itself it
# sleeps, so it also serves as the pods' sandbox.
import_image() {
	local program
	mkdir -p image/files/{bin,tmp}
	chmod 1777 image/files/tmp
	for program in sh sleep cat echo env tar true false; do
		program=$(type -P "$program")
		cp -L "$program" image/files/bin/
		ldd "$program" | grep -o '/[^ ]*' | xargs cp -L --parents -t image/files
	done
	tar -C image/files -cf image/layer.tar .
	cat >image/config.json <<-END
		{"architecture": "$(dpkg --print-architecture)", "os": "linux",
		 "config": {"Entrypoint": ["/bin/sleep", "infinity"], "Env": ["PATH=/bin"]},
		 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <image/layer.tar | cut -c1-64)"]}}
	END
	echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$1\"], \"Layers\": [\"layer.tar\"]}]" >image/manifest.json
	tar -C image -cf image.tar manifest.json config.json layer.tar
	ctr -a containerd.sock -n k8s.io images import image.tar
}
