package kube_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/kube"
	"github.com/millrace/millrace/cluster/placement"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// launch returns one of workers or, with more than one role, of a group.
func launch(t *testing.T, roles ...placement.Role) cluster.Launch {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	must(t, os.WriteFile(program, nil, 0o700))
	return cluster.Launch{
		Job: cluster.JobRef{ID: "job", Dir: t.TempDir()}, Number: 1,
		Request: placement.Request{Roles: roles}, Together: len(roles) > 1, Command: []string{program},
	}
}

func workers(n int) placement.Role { return placement.Role{Name: "worker", Count: n} }

var head = placement.Role{Name: "head", Count: 1}

// A scene is a launch that has been started and is being watched, in simulated time.
type scene struct {
	*server
	t       *testing.T
	backend *kube.Backend
	launch  cluster.Launch
	leave   func()

	seenMu sync.Mutex
	seen   map[string]cluster.Status // by role and index
	err    error
}

func play(t *testing.T, roles []placement.Role, script func(*scene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &scene{t: t, launch: launch(t, roles...)}
		s.backend, s.server = newBackend(t, kube.Options{})
		must(t, s.backend.Start(t.Context(), s.launch))
		s.attach()
		defer func() { s.leave() }()
		script(s)
	})
}

// attach starts to watch afresh, as another driver would.
func (s *scene) attach() {
	if s.leave != nil {
		s.leave()
	}
	s.seen = make(map[string]cluster.Status)
	ctx, cancel := context.WithCancel(s.t.Context())
	var watching sync.WaitGroup
	watching.Go(func() {
		for status, err := range s.backend.Watch(ctx, s.launch.Job) {
			name := fmt.Sprint(status.Role, " ", status.Index)
			s.seenMu.Lock()
			if s.seen[name].State.Ended() {
				s.t.Errorf("%+v came after the end %+v", status, s.seen[name])
			}
			s.seen[name], s.err = status, err
			s.seenMu.Unlock()
		}
	})
	s.leave = func() { cancel(); watching.Wait() }
	synctest.Wait()
}

// want checks a process's status after a time.
func (s *scene) want(after time.Duration, name string, state cluster.State, reason string) cluster.Status {
	s.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	got, ok := s.seen[name]
	if !ok || s.err != nil || got.State != state || !strings.Contains(got.Reason, reason) {
		s.t.Fatalf("%s is %v (%q), want %v (%q); seen: %v, error: %v", name, got.State, got.Reason, state, reason, ok, s.err)
	}
	return got
}

func (s *scene) job(role string) *batchv1.Job {
	for _, job := range s.jobs() {
		if job.Labels["millrace/role"] == role {
			return job
		}
	}
	s.t.Fatalf("role %s has no Job", role)
	return nil
}

// pod creates a pod as the Job controller would.
func (s *scene) pod(role string, index, generation int, edits ...edit) *corev1.Pod {
	job := s.job(role)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprint(job.Name, "-", index, "-", generation), Labels: maps.Clone(job.Spec.Template.Labels),
		Annotations:     map[string]string{batchv1.JobIndexIgnoredFailureCountAnnotation: strconv.Itoa(generation)},
		OwnerReferences: []metav1.OwnerReference{{UID: job.UID, Controller: new(true)}},
	}}
	pod.Labels[batchv1.JobCompletionIndexAnnotation] = strconv.Itoa(index)
	s.edit(pod, edits...)
	return pod
}

func (s *scene) edit(pod *corev1.Pod, edits ...edit) {
	for _, e := range edits {
		e(pod)
	}
	s.put("pods", pod)
	synctest.Wait()
}

func (s *server) warn(about metav1.Object, reason, message string) {
	s.put("events", &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprint(about.GetName(), ".", time.Now().UnixNano())},
		InvolvedObject: corev1.ObjectReference{UID: about.GetUID()}, Reason: reason, Message: message, LastTimestamp: metav1.Now(),
	})
}

// An edit is something that happens to a pod.
type edit func(*corev1.Pod)

func container(state corev1.ContainerState) edit {
	return func(p *corev1.Pod) {
		p.Spec.NodeName, p.Status.Conditions = "n1", nil
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "worker", State: state}}
	}
}

func running(p *corev1.Pod) {
	container(corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}})(p)
}

func waits(reason, message string) edit {
	return container(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
}

func exits(code int32, reason string) edit {
	return container(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, StartedAt: metav1.Now(), FinishedAt: metav1.Now(),
	}})
}

func fails(reason, message string) edit {
	return func(p *corev1.Pod) {
		p.Status.Phase, p.Status.Reason, p.Status.Message = corev1.PodFailed, reason, message
	}
}

var failed = fails("", "")

func deleted(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }

func condition(kind corev1.PodConditionType, status corev1.ConditionStatus, reason, message string) edit {
	return func(p *corev1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: kind, Status: status, Reason: reason, Message: message})
	}
}

var (
	disrupted     = condition(corev1.DisruptionTarget, corev1.ConditionTrue, "PreemptionByScheduler", "")
	unschedulable = condition(corev1.PodScheduled, corev1.ConditionFalse, "Unschedulable", "3 Insufficient cpu")
)
