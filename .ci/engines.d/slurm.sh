# shellcheck shell=bash disable=SC2154 # .ci/engines sets lab and self
# Slurm on this machine, with no accounting database. The default partition, "low",
# has the nodes head, n1, n2 and n3; the spare nodes s1 to s20 are for tests that make
# a partition of their own. Jobs in "high" preempt all others.
#
# Tests get SLURM_CONF, and MILLRACE_SLURM_PIDS: a folder with the process ids of
# slurmctld (kill it, and it starts again) and of each slurmd-NODE. On cgroup v1
# Slurm enforces memory limits, and MILLRACE_SLURM_CGROUPS is 1; set it to 0 for a
# Slurm that tracks processes through /proc and enforces nothing.

slurm_nodes=(head n{1..3} s{1..20})

install_slurm() { need_debian slurmctld slurmd slurm-client linux-perf; }

start_slurm() {
	local dir=$lab/slurm node
	mkdir -p "$dir/state"
	unset "${!SLURM_@}" "${!SBATCH_@}"
	[[ -d /sys/fs/cgroup/memory ]] || MILLRACE_SLURM_CGROUPS=0
	export SLURM_CONF=$dir/slurm.conf MILLRACE_SLURM_PIDS=$lab/pids MILLRACE_SLURM_CGROUPS=${MILLRACE_SLURM_CGROUPS:-1}
	write_slurm_config "$dir"
	serve slurmctld-keeper keep_slurmctld
	for node in "${slurm_nodes[@]}"; do serve "slurmd-$node" slurm_node "$node"; done
}

keep_slurmctld() {
	while true; do
		serve slurmctld slurmctld -D
		wait $! || sleep 1
	done
}

# slurm_node NAME becomes that node's slurmd.
slurm_node() {
	if ((MILLRACE_SLURM_CGROUPS)); then
		if [[ ${2:-} != isolated ]]; then
			enter_child_cgroups "$1" freezer memory
			exec unshare --mount --cgroup "$self" --slurm_node "$1" isolated
		fi
		mount_cgroups freezer memory
	fi
	exec slurmd -D -N "$1"
}

write_slurm_config() {
	local dir=$1 tracker=linuxproc confiner=none here='NodeHostname=localhost NodeAddr=127.0.0.1' i
	if ((MILLRACE_SLURM_CGROUPS)); then
		tracker=cgroup confiner=cgroup
		printf '%s\n' CgroupPlugin=cgroup/v1 ConstrainRAMSpace=yes ConstrainSwapSpace=yes >"$dir/cgroup.conf"
	fi
	cat >"$SLURM_CONF" <<-END
		ClusterName=lab
		SlurmctldHost=localhost(127.0.0.1)
		SlurmctldPort=16817
		SlurmUser=root
		AuthType=auth/none
		CredType=cred/none
		# A launch must reach its node within this time, and a requeued job waits for as long.
		AuthInfo=cred_expire=15
		MessageTimeout=60
		BatchStartTimeout=300
		CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
		StateSaveLocation=$dir/state
		SlurmdSpoolDir=$dir/spool-%n
		SlurmctldPidFile=$dir/slurmctld.pid
		SlurmdPidFile=$dir/%n.pid
		SlurmdParameters=config_overrides
		ProctrackType=proctrack/$tracker
		TaskPlugin=task/$confiner
		MpiDefault=none
		MailProg=/bin/true
		SelectType=select/cons_tres
		SelectTypeParameters=CR_Core_Memory
		DefMemPerCPU=1000
		GresTypes=gpu,fpga
		ReturnToService=2
		PreemptType=preempt/partition_prio
		PreemptMode=REQUEUE
		KillWait=15
		SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
		# Small, so that tests can go beyond it.
		MaxArraySize=6
		NodeName=head $here Port=17000 CPUs=2 RealMemory=2000 Features=login
		NodeName=n1 $here Port=17001 CPUs=2 RealMemory=4000 Features=small
		NodeName=n2 $here Port=17002 CPUs=4 RealMemory=8000 Features=ssd,avx2 Gres=fpga:2
		NodeName=n3 $here Port=17003 CPUs=8 RealMemory=16000 Features=big Gres=gpu:2
		$(for i in {1..20}; do echo "NodeName=s$i $here Port=$((17010 + i)) CPUs=2 RealMemory=2000"; done)
		PartitionName=low Nodes=head,n[1-3] PriorityTier=1 Default=YES
		PartitionName=high Nodes=ALL PriorityTier=10 PreemptMode=OFF
	END
	# Slurm hands out GPUs by device file, and never looks behind one.
	mknod "$dir/gpu0" c 1 3
	mknod "$dir/gpu1" c 1 5
	printf '%s\n' "NodeName=n3 Name=gpu File=$dir/gpu[0-1]" "NodeName=n2 Name=fpga Count=2 Flags=CountOnly" >"$dir/gres.conf"
}

slurm_is_idle() { [[ $(timeout 10 sinfo -h -N -p high -o %T | grep -cx idle) == "${#slurm_nodes[@]}" ]]; }

await_slurm() { await slurmctld-keeper slurm_is_idle; }
