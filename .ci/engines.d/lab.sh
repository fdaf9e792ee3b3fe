# shellcheck shell=bash disable=SC2154 # .ci/engines sets lab and tools
# Installing, starting and stopping, for all engines.

say() { echo "engines: $*" >&2; }

die() {
	say "$@"
	exit 1
}

# need_debian PACKAGE...
need_debian() {
	local package missing=()
	for package; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	say "installing ${missing[*]}"
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_conda NAME PACKAGE... installs into $tools/NAME, and puts that on the path.
need_conda() {
	local prefix=$tools/$1
	shift
	if [[ $(cat "$prefix/installed" 2>/dev/null) != "$*" ]]; then
		command -v micromamba >/dev/null || die "micromamba is needed to install $*"
		say "installing $*"
		rm -rf "$prefix"
		micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null
		echo "$*" >"$prefix/installed"
	fi
	PATH=$PATH:$prefix/bin
}

# serve NAME COMMAND... starts a server, and records its process id.
serve() {
	local name=$1
	shift
	"$@" </dev/null >>"$lab/logs/$name.log" 2>&1 &
	echo $! >"$lab/pids/$name"
}

# await NAME COMMAND... waits until the command succeeds, while that server runs.
await() {
	local name=$1 deadline=$((SECONDS + 600))
	shift
	until "$@" >/dev/null 2>&1; do
		if ((SECONDS > deadline)) || ! kill -0 "$(<"$lab/pids/$name")" 2>/dev/null; then
			tail -n 30 "$lab/logs/$name.log" >&2
			die "$name did not come up"
		fi
		sleep 0.2
	done
}

# Nothing that the servers hold is worth saving, so they get no time to. Jobs and
# pods that are left end with the process namespace.
stop_all() {
	local file pids=()
	for file in "$lab"/pids/*; do
		[[ -f $file ]] && pids+=("$(<"$file")")
	done
	disown -a
	((${#pids[@]} == 0)) || kill -KILL "${pids[@]}" 2>/dev/null || true
	thaw_cgroups
}

# A suspended job is frozen, and could not be killed.
thaw_cgroups() {
	local state
	while read -r state; do
		echo THAWED >"$state" || true
	done < <(find /sys/fs/cgroup/freezer -path "*/$(basename "$lab")-*" -name freezer.state 2>/dev/null)
}

# enter_child_cgroups NAME CONTROLLER... moves this shell into a new child of its
# own cgroup in each hierarchy. After "unshare --cgroup" that child is the root,
# so an engine manages nothing above it.
enter_child_cgroups() {
	local name=$1 controller key parent group
	shift
	for controller; do
		case $controller in
		systemd) key=name=systemd ;;
		unified) key='' ;;
		*) key=$controller ;;
		esac
		parent=/sys/fs/cgroup/$controller$(awk -F: -v key="$key" '$2 == key {print $3}' /proc/self/cgroup)
		[[ -d $parent ]] || continue
		group=${parent%/}/$(basename "$lab")-$name
		mkdir -p "$group"
		echo "$group" >>"$lab/cgroups"
		if [[ $controller == cpuset ]]; then
			cat "$parent/cpuset.cpus" >"$group/cpuset.cpus"
			cat "$parent/cpuset.mems" >"$group/cpuset.mems"
		fi
		echo "$BASHPID" >"$group/cgroup.procs"
	done
}

# mount_cgroups CONTROLLER... shows the new roots, after "unshare --mount --cgroup".
mount_cgroups() {
	local controller
	umount -R /sys/fs/cgroup
	mount -t tmpfs none /sys/fs/cgroup
	for controller; do
		mkdir "/sys/fs/cgroup/$controller"
		mount -t cgroup -o "${controller/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$controller"
	done
}

# A group can be removed only once its processes have ended, which takes a moment.
remove_cgroups() {
	local group
	[[ -f $lab/cgroups ]] || return 0
	while read -r group; do
		for _ in {1..50}; do
			[[ ! -d $group ]] || find "$group" -depth -type d -delete 2>/dev/null && continue 2
			sleep 0.1
		done
		say "could not remove $group"
	done <"$lab/cgroups"
}
