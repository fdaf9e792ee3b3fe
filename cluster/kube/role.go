package kube

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/millrace/millrace/cluster"
)

const (
	// lag is how long a pod's changes may trail those of its Job.
	lag = 5 * time.Second
	// nodeLag is how long a node may take to report on a pod whose worker has exited, or should have.
	nodeLag = 20 * time.Second
)

// A role is what a watcher knows of one Job.
type role struct {
	job     *batchv1.Job
	gone    bool
	members []*member
}

// A member is one index of a Job, which has one pod after another.
type member struct {
	pod     *corev1.Pod // the newest, or nil
	podGone bool
	stopped bool          // it alone was told to stop
	swept   bool          // the pod has been deleted for that
	verdict cluster.State // how the Job's status says that it has ended, or Pending

	told       cluster.Status
	known      bool      // told has been yielded
	dirty      bool      // something has changed since
	doubtSince time.Time // when it first seemed to have ended
	wait       wait
}

func newRole(ref cluster.JobRef, job *batchv1.Job) *role {
	r := &role{members: make([]*member, size(job))}
	p := process(ref, job.Labels)
	for p.Index = range r.members {
		r.members[p.Index] = &member{told: cluster.Status{Process: p}}
	}
	return r
}

func (r *role) update(job *batchv1.Job, gone bool) {
	// Most changes to a Job are its counts, which say nothing that pods do not.
	if r.job == nil || gone || len(job.Annotations) != len(r.job.Annotations) {
		for _, m := range r.members {
			m.dirty = true
		}
	}
	r.job, r.gone = job, gone
	bits := stoppedIndexes(job)
	for i, m := range r.members {
		if bits.Bit(i) == 1 && !m.stopped {
			m.stopped, m.dirty = true, true
		}
	}
	for i := range indexes(job.Status.CompletedIndexes, len(r.members)) {
		r.members[i].verdict = cluster.Done
	}
	if failed := job.Status.FailedIndexes; failed != nil {
		for i := range indexes(*failed, len(r.members)) {
			r.members[i].verdict = cluster.Lost
		}
	}
}

func (r *role) see(index int, pod *corev1.Pod, gone bool) {
	if index < 0 || index >= len(r.members) {
		return
	}
	m := r.members[index]
	if m.pod != nil && m.pod.UID != pod.UID {
		if ahead := generation(pod) - generation(m.pod); ahead < 0 || ahead == 0 && !m.deleted() {
			return
		}
		m.swept = false
	}
	m.pod, m.podGone, m.dirty = pod, gone, true
}

func (m *member) deleted() bool { return m.pod != nil && (m.podGone || m.pod.DeletionTimestamp != nil) }

func (r *role) ended() bool {
	return !slices.ContainsFunc(r.members, func(m *member) bool { return !m.told.State.Ended() })
}

// mark returns the state in which a member was told to end, or Pending.
func (r *role) mark(m *member) (state cluster.State, reason string) {
	marks := r.job.Annotations
	switch {
	case marks[markRejected] != "":
		return cluster.Rejected, marks[markRejected]
	case marks[markStopped] != "" || m.stopped:
		return cluster.Stopped, ""
	}
	return cluster.Pending, ""
}

func (r *role) marked(m *member) bool {
	state, _ := r.mark(m)
	return state.Ended()
}

// replaced reports whether a member's pod has ended in a way that makes the Job controller create another.
func (m *member) replaced() bool {
	if m.pod == nil || disruption(m.pod) == "" {
		return false
	}
	state := podStatus(m.pod, m.podGone).State
	return state.Ended() && state != cluster.Done
}

// status returns what a member's pod and Job say of it. An ending may come with a time for which it is to be doubted,
// because better news may be on its way.
func (r *role) status(m *member) (s cluster.Status, doubt time.Duration) {
	podless := m.pod == nil || m.replaced()
	switch {
	case !podless:
		s = podStatus(m.pod, m.podGone)
		s.Restarts = generation(m.pod)
	case m.pod != nil:
		s.Reason, s.Restarts = disruption(m.pod), generation(m.pod)+1
	}
	s.Process, s.Submitted = m.told.Process, r.job.CreationTimestamp.Time

	ordered, reason := r.mark(m)
	if !ordered.Ended() && r.gone {
		ordered, reason = cluster.Lost, "its Job was deleted"
	}
	failure := jobFailure(r.job)
	switch {
	case podless && m.verdict == cluster.Done:
		s.State, s.Reason, doubt = cluster.Done, "", lag
	case ordered.Ended():
		// A pod that ended before it was deleted ended by itself.
		if s.State.Ended() && (!m.deleted() || s.State == cluster.Done || s.State == cluster.OutOfMemory) {
			break
		}
		if s.State == cluster.Running { // it may be for ever, on a node that is cut off
			doubt = m.grace() + nodeLag
		}
		s.State, s.Reason = ordered, reason
	case podless && (m.verdict.Ended() || failure != ""):
		s.State, s.Reason, doubt = cluster.Lost, cmp.Or(failure, "its pod failed, and has been deleted"), lag
	case s.State.Ended() && s.State != cluster.Done && !m.deleted() && m.pod.Status.Phase != corev1.PodFailed:
		// A node that evicts a pod says so only with its last phase, which a pod with a second container never reaches.
		doubt = nodeLag
	}
	return s, doubt
}

func (m *member) grace() time.Duration {
	seconds := cmp.Or(m.pod.DeletionGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	return time.Duration(*seconds) * time.Second
}

// believe returns a status with any ending taken out that has not yet been doubted for long enough.
func (m *member) believe(s cluster.Status, doubt time.Duration, now time.Time) cluster.Status {
	if doubt == 0 {
		m.doubtSince = time.Time{}
		return s
	}
	if m.doubtSince = cmp.Or(m.doubtSince, now); now.Sub(m.doubtSince) < doubt {
		s.State, s.ExitCode, s.Reason, s.Finished = cluster.Running, 0, "", time.Time{}
		if s.Started.IsZero() {
			s.State = cluster.Pending
		}
	}
	return s
}

// jobFailure returns why a Job has failed as a whole, or "".
func jobFailure(job *batchv1.Job) string {
	for _, c := range job.Status.Conditions {
		if c.Type == batchv1.JobFailed && c.Status == corev1.ConditionTrue {
			return because(c.Reason, c.Message)
		}
	}
	return ""
}
