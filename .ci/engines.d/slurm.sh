# shellcheck shell=bash disable=SC2154 # .ci/engines sets lab
# Slurm with four nodes on this machine and no accounting database. Jobs in the
# partition "high" preempt those in "low". Tests get SLURM_CONF.

install_slurm() { need_debian slurmctld slurmd slurm-client linux-perf; }

start_slurm() {
	local dir=$lab/slurm node
	mkdir -p "$dir/state"
	unset "${!SLURM_@}" "${!SBATCH_@}"
	export SLURM_CONF=$dir/slurm.conf
	cat >"$SLURM_CONF" <<-END
		ClusterName=lab
		SlurmctldHost=localhost(127.0.0.1)
		SlurmctldPort=16817
		SlurmUser=root
		AuthType=auth/none
		CredType=cred/none
		AuthInfo=cred_expire=5
		CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
		StateSaveLocation=$dir/state
		SlurmdSpoolDir=$dir/spool-%n
		SlurmctldPidFile=$dir/slurmctld.pid
		SlurmdPidFile=$dir/%n.pid
		SlurmdParameters=config_overrides
		ProctrackType=proctrack/linuxproc
		TaskPlugin=task/none
		MpiDefault=none
		MailProg=/bin/true
		SelectType=select/cons_tres
		SelectTypeParameters=CR_Core_Memory
		DefMemPerCPU=100
		GresTypes=gpu
		ReturnToService=2
		PreemptType=preempt/partition_prio
		PreemptMode=REQUEUE
		KillWait=5
		SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
		# Small, so that tests can go beyond it.
		MaxArraySize=6
		NodeName=head NodeHostname=localhost NodeAddr=127.0.0.1 Port=17000 CPUs=2 RealMemory=2000 Features=login
		NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=2 RealMemory=4000 Features=small
		NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=4 RealMemory=8000 Features=ssd,avx2
		NodeName=n3 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17003 CPUs=8 RealMemory=16000 Features=big Gres=gpu:2
		PartitionName=low Nodes=ALL PriorityTier=1 PreemptMode=REQUEUE GraceTime=0 Default=YES
		PartitionName=high Nodes=ALL PriorityTier=10 PreemptMode=OFF
	END
	# Slurm hands out GPUs by device file, and never looks behind one.
	mknod "$dir/gpu0" c 1 3
	mknod "$dir/gpu1" c 1 5
	echo "NodeName=n3 Name=gpu File=$dir/gpu[0-1]" >"$dir/gres.conf"

	serve slurmctld slurmctld -D -c
	for node in head n1 n2 n3; do serve "slurmd-$node" slurmd -D -N "$node"; done
}

slurm_is_idle() { [[ $(timeout 2 sinfo -h -N -p low -o %T | grep -cx idle) == 4 ]]; }

await_slurm() { await slurmctld slurm_is_idle; }
