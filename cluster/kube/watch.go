package kube

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/millrace/millrace/cluster"
)

// Watch follows the job's pods. It also keeps [Options.StartTimeout], which therefore runs only while the job is
// watched. It fails once the API server has been away for ten minutes.
func (b *Backend) Watch(ctx context.Context, job cluster.JobRef) iter.Seq2[cluster.Status, error] {
	return func(yield func(cluster.Status, error) bool) {
		err := b.hub.follow(ctx, b.api, job.ID, func(ctx context.Context, box *mailbox) error {
			w := watcher{Backend: b, ref: job, box: box, roles: make(map[types.UID]*role), strays: make(map[types.UID]change)}
			return w.run(ctx, yield)
		})
		if err != nil && ctx.Err() == nil {
			yield(cluster.Status{}, fmt.Errorf("kube: watch job %s: %w", job.ID, err))
		}
	}
}

type watcher struct {
	*Backend
	ref    cluster.JobRef
	box    *mailbox
	roles  map[types.UID]*role
	strays map[types.UID]change // pods that were seen before their Jobs
	lastUp time.Time            // when any process was last known to run
}

// run returns nil once yield has returned false.
func (w *watcher) run(ctx context.Context, yield func(cluster.Status, error) bool) error {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for due := false; ; {
		w.absorb(w.box.take())
		for uid, r := range w.roles {
			for _, m := range r.members {
				if !m.dirty && (!due || m.told.State.Ended()) {
					continue
				}
				if news, err := w.review(ctx, r, m); err != nil || news && !yield(m.told, nil) {
					return err
				}
			}
			if r.gone && r.ended() {
				delete(w.roles, uid)
			}
		}
		if due {
			if err := w.keepDeadlines(ctx); err != nil {
				return err
			}
		}
		select {
		case <-w.box.filled:
			due = false
		case <-tick.C:
			due = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *watcher) absorb(changes map[types.UID]change) {
	for uid, c := range changes {
		job, ok := c.object.(*batchv1.Job)
		if !ok {
			w.strays[uid] = c
			continue
		}
		if w.roles[uid] == nil {
			w.roles[uid] = newRole(w.ref, job)
		}
		w.roles[uid].update(job, c.gone)
	}
	for uid, c := range w.strays {
		pod := c.object.(*corev1.Pod)
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner != nil && w.roles[owner.UID] != nil {
			w.roles[owner.UID].see(process(w.ref, pod.Labels).Index, pod, c.gone)
		} else if !c.gone {
			continue
		}
		delete(w.strays, uid)
	}
}

// review brings a member's told status up to date, and reports whether that is news.
func (w *watcher) review(ctx context.Context, r *role, m *member) (bool, error) {
	if err := w.sweep(ctx, m); err != nil || m.told.State.Ended() {
		m.dirty = false
		return false, err
	}
	s, doubt := r.status(m)
	if m.deleted() && s.State.Ended() && s.State != cluster.Done && !r.marked(m) && !r.gone {
		// Jobs and pods come by separate watches, so a mark may be on its way.
		var job batchv1.Job
		found, err := w.api.jobs.get(ctx, r.job.Name, &job)
		if err != nil || !found || job.UID != r.job.UID {
			return false, err // its deletion, with any mark, is yet to come
		}
		r.update(slim(&job).(*batchv1.Job), false)
		s, doubt = r.status(m)
	}

	now := time.Now()
	if s = m.believe(s, doubt, now); s.State == cluster.Pending {
		s.Reason = cmp.Or(w.warning(r, m), s.Reason)
		m.wait.note(s, m.replaced(), now)
	}
	if s.State == cluster.Running || m.told.State == cluster.Running {
		w.lastUp = now
	}
	news := !m.known || s != m.told
	m.told, m.known, m.dirty = s, true, false
	return news, nil
}

// warning returns what holds up a pending member, if its pod does not say.
func (w *watcher) warning(r *role, m *member) string {
	switch {
	case m.pod == nil:
		return w.box.warning(r.job)
	case m.pod.Spec.NodeName != "" && !m.replaced() && waiting(m.pod).Message == "":
		return w.box.warning(m.pod)
	}
	return ""
}

// sweep deletes a pod that was created after its process was stopped.
func (w *watcher) sweep(ctx context.Context, m *member) error {
	if !m.stopped || m.pod == nil || m.swept || m.deleted() || podStatus(m.pod, false).State.Ended() {
		return nil
	}
	m.swept = true
	return w.api.pods.deleteLabelled(ctx, selectProcess(m.told.Process))
}
