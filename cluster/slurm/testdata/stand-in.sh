#!/bin/sh
# Stands in for the Slurm command by whose name it is called. It notes its
# arguments in $FAKE/NAME.calls, and prints $FAKE/NAME.out, or fails with NAME.err.
name=${0##*/}
if [ "$name" = srun ]; then
	while [ "${1#--}" != "$1" ]; do
		case $1 in --ntasks=*) tasks=${1#*=} ;; esac
		shift
	done
	for task in $(seq 0 $((tasks - 1))); do SLURM_PROCID=$task "$@" || exit; done
	exit
fi
printf '%s\n' "$*" >>"$FAKE/$name.calls"
env >"$FAKE/$name.env"
if [ -e "$FAKE/$name.err" ]; then
	cat "$FAKE/$name.err" >&2
	exit 1
fi
case $name in
sbatch) echo "$((100 + $(grep -c '^--parsable' "$FAKE/sbatch.calls")));lab" ;;
scancel) ;;
*) cat "$FAKE/$name.out" ;;
esac
