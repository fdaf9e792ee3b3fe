package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/millrace/millrace/cluster"
)

// faultPatience is how long an image may fail to pull, or a pod be refused. Neither is helped by more nodes, but
// registries limit their rate and admission webhooks restart.
const faultPatience = 2 * time.Minute

// patienceFor returns how long a pod may wait for a reason, if that is a fault.
func patienceFor(reason string) (patience time.Duration, fault bool) {
	switch word, message, _ := strings.Cut(reason, ":"); word {
	case "InvalidImageName", "ErrImageNeverPull":
		return 0, true
	case "ErrImagePull", "ImagePullBackOff":
		return faultPatience, true
	case "FailedCreate":
		return faultPatience, !strings.Contains(message, "exceeded quota")
	}
	return 0, false
}

// A wait is the time that a process spends pending.
type wait struct {
	restarts int
	since    time.Time
	giveUp   time.Time // set while it waits for a fault
}

// note takes in a pending status. betweenPods says that the Job controller has yet to replace a disrupted pod: it
// pauses first, for 10 s that double with each restart up to 10 minutes, and that pause does not count.
func (w *wait) note(s cluster.Status, betweenPods bool, now time.Time) {
	if w.since.IsZero() || s.Restarts != w.restarts {
		*w = wait{restarts: s.Restarts, since: now}
		if betweenPods {
			w.since = now.Add(min(5*time.Second<<min(s.Restarts, 7), 10*time.Minute))
		}
	}
	if patience, fault := patienceFor(s.Reason); fault {
		w.giveUp = cmp.Or(w.giveUp, now.Add(patience))
	} else {
		w.giveUp = time.Time{}
	}
}

func (w *wait) overdue(deadline time.Duration, now time.Time) bool {
	return now.Sub(w.since) >= deadline || !w.giveUp.IsZero() && !now.Before(w.giveUp)
}

// keepDeadlines releases each launch that has waited too long to start. A group needs all its members. Workers need
// only some: those for which the cluster has no room may wait for as long as others get on with the job.
func (w *watcher) keepDeadlines(ctx context.Context) error {
	now := time.Now()
	released := make(map[int]bool)
	for _, r := range w.roles {
		for _, m := range r.members {
			s := m.told
			if !m.known || s.State != cluster.Pending || !m.wait.overdue(w.deadline, now) || r.gone || r.marked(m) || released[s.Launch] {
				continue
			}
			if !isGroup(r.job) && now.Sub(w.lastUp) < w.deadline+lag {
				continue
			}
			released[s.Launch] = true
			if err := w.reject(ctx, r, m); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watcher) reject(ctx context.Context, r *role, m *member) error {
	// If the server has been away, the pod may have started unseen.
	var job batchv1.Job
	if found, err := w.api.jobs.get(ctx, r.job.Name, &job); !found || !w.api.settled() || job.Annotations[markRejected] != "" {
		return err
	}
	s, silent := m.told, "no scheduler has placed its pod"
	if m.pod == nil || m.replaced() {
		s.Reason, silent = w.box.warning(r.job), "the Job controller has created no pod"
	} else if s.Node != "" {
		silent = "the node " + s.Node + " has not started its pod"
	}
	waited := time.Since(m.wait.since).Round(time.Second)
	return w.release(ctx, s.Process, markRejected, fmt.Sprintf("%s %d had not started after %v: %s", s.Role, s.Index, waited, cmp.Or(s.Reason, silent)))
}
