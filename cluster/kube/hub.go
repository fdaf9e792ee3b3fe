package kube

import (
	"context"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A hub shares one session among all the jobs that are being watched.
type hub struct {
	mu      sync.Mutex
	session *session // nil while nothing is watched
}

// A session mirrors the namespace's Jobs, pods and warnings, and posts their changes to mailboxes.
type session struct {
	ctx     context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
	listed  []chan struct{} // each is closed once a kind has been listed

	mu sync.Mutex
	// Jobs and pods are kept under the ID of their job, and warnings under the UID of what they are about.
	objects map[string]map[types.UID]metav1.Object
	boxes   map[string]map[*mailbox]bool
}

// A change is the last that was seen of an object.
type change struct {
	object metav1.Object
	gone   bool
}

// A mailbox holds the latest change of each of a job's objects.
type mailbox struct {
	*session
	job     string
	changes map[types.UID]change
	filled  chan struct{}
}

// follow calls f with a mailbox that starts with all of a job's objects, and with a context that ends if the session
// fails.
func (h *hub) follow(ctx context.Context, a api, job string, f func(context.Context, *mailbox) error) error {
	box := h.open(a, job)
	defer h.close(box)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(box.ctx, func() { cancel(context.Cause(box.ctx)) })()
	for _, listed := range box.listed {
		select {
		case <-listed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	err := f(ctx, box)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (h *hub) open(a api, job string) *mailbox {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.session == nil || h.session.ctx.Err() != nil {
		h.session = begin(a)
	}
	s := h.session
	s.mu.Lock()
	defer s.mu.Unlock()
	box := &mailbox{session: s, job: job, changes: make(map[types.UID]change), filled: make(chan struct{}, 1)}
	for uid, object := range s.objects[job] {
		box.changes[uid] = change{object: object}
	}
	put(s.boxes, job, box, true)
	return box
}

func (h *hub) close(box *mailbox) {
	s := box.session
	h.mu.Lock()
	s.mu.Lock()
	drop(s.boxes, box.job, box)
	last := len(s.boxes) == 0
	s.mu.Unlock()
	if last && h.session == s {
		h.session = nil
	}
	h.mu.Unlock()
	if last {
		s.end(nil)
		s.running.Wait()
	}
}

func begin(a api) *session {
	s := &session{objects: make(map[string]map[types.UID]metav1.Object), boxes: make(map[string]map[*mailbox]bool)}
	s.ctx, s.end = context.WithCancelCause(a.logging(context.Background()))
	s.mirror(a.jobs, &batchv1.Job{}, labelJob, "")
	s.mirror(a.pods, &corev1.Pod{}, labelJob, "")
	// The scheduler's warnings are in the pods' conditions too, and there they do not go stale.
	s.mirror(a.events, &corev1.Event{}, "", "type=Warning,reason!=FailedScheduling")
	return s
}

func (s *session) post(c change) {
	key, uid := c.object.GetLabels()[labelJob], c.object.GetUID()
	if event, ok := c.object.(*corev1.Event); ok {
		key = string(event.InvolvedObject.UID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.gone {
		drop(s.objects, key, uid)
	} else {
		put(s.objects, key, uid, c.object)
	}
	for box := range s.boxes[key] {
		box.changes[uid] = c
		select {
		case box.filled <- struct{}{}:
		default:
		}
	}
}

// warning returns the latest warning about an object, or "". Only a warning explains a pod that was refused, or a
// volume that cannot be mounted.
func (s *session) warning(about metav1.Object) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	latest := &corev1.Event{}
	for _, object := range s.objects[string(about.GetUID())] {
		e := object.(*corev1.Event)
		if latest.LastTimestamp.Before(&e.LastTimestamp) || latest.LastTimestamp.Equal(&e.LastTimestamp) && latest.Name < e.Name {
			latest = e
		}
	}
	return because(latest.Reason, latest.Message)
}

// take empties the mailbox.
func (m *mailbox) take() map[types.UID]change {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.changes) == 0 {
		return nil
	}
	changes := m.changes
	m.changes = make(map[types.UID]change)
	return changes
}

func put[K comparable, V any](sets map[string]map[K]V, set string, key K, value V) {
	if sets[set] == nil {
		sets[set] = make(map[K]V)
	}
	sets[set][key] = value
}

func drop[K comparable, V any](sets map[string]map[K]V, set string, key K) {
	if delete(sets[set], key); len(sets[set]) == 0 {
		delete(sets, set)
	}
}
