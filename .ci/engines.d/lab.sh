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
	local name=$1 deadline=$((SECONDS + 120))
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
}
