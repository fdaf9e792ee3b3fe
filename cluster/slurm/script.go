package slurm

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/offsite"
)

// exitNoDirectory is a batch script's exit status on a node without the job directory.
const exitNoDirectory = 125

// A script's own variables start with an underscore, and are never exported.
const prologue = `_nl='
'
_cr=$(printf '\r')
_book=%s
_run=${SLURM_RESTART_COUNT:-0}
create() { (umask 077 && : >>"$_book/$1"); }
`

const claim = `[ -d "$_book" ] || exit %d

# If two drivers submitted this, the copy whose id is recorded first is the one.
_id=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}
ln -s "$_id" "$_book/%[2]s" 2>/dev/null
[ "$(readlink "$_book/%[2]s")" = "$_id" ] || exit 0

`

// start becomes the process that $_role and $_index name, with the variables in "$@". The launch's variables come
// last of all, for they may change the PATH.
const start = `start() {
	export "$@" %s="$_index" %s="$SLURMD_NODENAME"
	exec %s
}
create "$_role.$_index.log" && exec >>"$_book/$_role.$_index.log" 2>&1
`

// A worker takes the shell's place. Under a shell, one that ignored SIGTERM could outlive its job.
const workerBody = `_role=%s _index=$((%d + ${SLURM_ARRAY_TASK_ID:-0}))
%sstart %s
`

const groupBody = `create %[1]s && exec >>"$_book/%[1]s" 2>&1

# Members may be killed with this script, so it stays while they finish.
finish() {
	trap '' USR1 TERM
	wait $_steps
	exit 1
}

# A grace time begins with SIGTERM for the members alone, and Slurm does not
# requeue a job that has ended before that time is over.
fail() {
	trap '' USR1
	if SLURM_TIME_FORMAT=%%s squeue --noheader --jobs="$_id" --Format=PreemptTime | grep -q '^[0-9]'; then
		scontrol requeue "$_id"
	else
		scancel --quiet --signal=TERM "$_id"
	fi
	(sleep 30 && kill -USR2 $$) &
	trap "kill -KILL $! 2>/dev/null" EXIT
	finish
}

step() {
	("$@" || kill -USR1 $$) &
	_steps="$_steps $!"
}

_steps=
trap finish TERM
trap fail USR1
trap 'exit 1' USR2
%[2]swait
exit 0
`

// Slurm knows only how a whole allocation ended, so a shell stays beside each member to leave notes. It passes SIGTERM
// on, for Slurm may signal none but its own children. The shell is bash, because dash cannot give a background command
// its SIGINT back.
const memberBody = `_task=$(($1 + SLURM_PROCID))
%s%screate "started.$_run.$_role.$_index.$SLURMD_NODENAME"
trap 'kill -TERM "$_pid" 2>/dev/null' TERM
(trap - INT QUIT && start "$@") &
_pid=$!
while :; do
	wait "$_pid" 2>/dev/null
	_status=$?
	kill -0 "$_pid" 2>/dev/null || break
done
if [ $_status = 0 ]; then
	create "done.$_run.$_role.$_index.0"
else
	ln -s "$_role.$_index.$_status" "$_book/failed.$_run" 2>/dev/null
fi
exit $_status
`

func (s submission) prologue() string { return fmt.Sprintf(prologue, quote(s.book.path("."))) }

func (s submission) start() string {
	return fmt.Sprintf(start, cluster.EnvIndex, cluster.EnvNode, quote(slices.Concat(s.opts.Prefix, s.launch.Command)...))
}

func (s submission) batchScript() string {
	script := "#!/bin/sh\n" + s.prologue() + fmt.Sprintf(claim, exitNoDirectory, idFile(s.part))
	if !s.plan.Together {
		role, first := s.launch.Roles[0], s.part*max(s.plan.ArraySize, 1)
		return script + fmt.Sprintf(workerBody, quote(role.Name), first, s.start(), quote(offsite.Env(s.launch, role)...))
	}
	var steps strings.Builder
	first := 0
	for i, c := range s.components {
		fmt.Fprintf(&steps, "step %s bash --posix \"$_book/%s\" %d\n", quote(s.step(i)...), memberFile, first)
		first += c.tasks()
	}
	return script + fmt.Sprintf(groupBody, stepLog, &steps)
}

// memberScript numbers the tasks of all components in turn, and gives each role a range of them.
func (s submission) memberScript() string {
	var roles strings.Builder
	first, firstGPU := 0, 1
	for _, c := range s.components {
		for _, role := range c.roles {
			fmt.Fprintf(&roles, "if [ $_task -ge %d ] && [ $_task -lt %d ]; then\n\t_role=%s _index=$((_task - %[1]d))\n", first, first+role.Count, quote(role.Name))
			if gpus := int(whole(role.Resources).GPU); c.pooled && gpus > 0 {
				fmt.Fprintf(&roles, "\t_gpu=$((%d + _index * %d))\n", firstGPU, gpus)
				fmt.Fprintf(&roles, "\tCUDA_VISIBLE_DEVICES=$(echo \"$CUDA_VISIBLE_DEVICES\" | cut -d, -f$_gpu-$((_gpu + %d)))\n", gpus-1)
				firstGPU += gpus * role.Count
			} else if gpus == 0 && c.need.GPU > 0 {
				roles.WriteString("\texport CUDA_VISIBLE_DEVICES=\n")
			}
			fmt.Fprintf(&roles, "\tset -- %s\nfi\n", quote(offsite.Env(s.launch, role)...))
			first += role.Count
		}
	}
	return s.prologue() + fmt.Sprintf(memberBody, &roles, s.start())
}

// quoted keeps line breaks out of the script as well: sbatch refuses a carriage
// return, and looks for its own options at the start of lines.
var quoted = strings.NewReplacer(`'`, `'\''`, "\n", `'"$_nl"'`, "\r", `'"$_cr"'`)

// quote returns words that the script's shell reads back as they are.
func quote(words ...string) string {
	out := make([]string, len(words))
	for i, word := range words {
		out[i] = "'" + quoted.Replace(word) + "'"
	}
	return strings.Join(out, " ")
}

var assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)

// checkText reports text that no shell could pass on.
func checkText(l cluster.Launch, prefix []string) error {
	for _, variable := range l.Env {
		if !assignment.MatchString(variable) {
			name, _, _ := strings.Cut(variable, "=")
			return fmt.Errorf("the environment has %q: want NAME=value, named with letters, digits and underscores", name)
		}
	}
	if slices.ContainsFunc(slices.Concat(prefix, l.Command, l.Env), func(s string) bool { return strings.ContainsRune(s, 0) }) {
		return errors.New("the command or the environment holds a NUL byte")
	}
	return nil
}
