package kube_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/kube"
	"github.com/millrace/millrace/cluster/placement"
)

var (
	one   = []placement.Role{workers(1)}
	two   = []placement.Role{workers(2)}
	group = []placement.Role{head, workers(1)}

	errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no such role"))
)

func TestEndingsAreToldApart(t *testing.T) {
	initFails := func(p *corev1.Pod) {
		end := &corev1.ContainerStateTerminated{ExitCode: 3}
		p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "fetch", State: corev1.ContainerState{Terminated: end}}}
	}
	for name, c := range map[string]struct {
		edits  []edit
		state  cluster.State
		reason string
	}{
		"success":              {[]edit{exits(0, "Completed")}, cluster.Done, ""},
		"success when evicted": {[]edit{exits(0, "Completed"), disrupted, deleted}, cluster.Done, ""},
		"failure":              {[]edit{exits(7, "Error"), failed}, cluster.Failed, "exit status 7"},
		"OOM kill":             {[]edit{exits(137, "OOMKilled"), failed}, cluster.OutOfMemory, "OOMKilled"},
		"unexplained kill":     {[]edit{exits(137, "Error"), failed}, cluster.OutOfMemory, "137"},
		"killed on deletion":   {[]edit{exits(137, "Error"), deleted}, cluster.Lost, "137"},
		"node rebooted":        {[]edit{exits(255, "Unknown"), failed}, cluster.Lost, "255"},
		"deleted by hand":      {[]edit{exits(143, "Error"), deleted}, cluster.Preempted, "143"},
		"deleted unstarted":    {[]edit{deleted}, cluster.Lost, "deleted"},
		"cannot run":           {[]edit{exits(128, "StartError"), failed}, cluster.Rejected, "StartError"},
		"over its disk":        {[]edit{exits(143, "Error"), fails("Evicted", "over 1Gi")}, cluster.Failed, "Evicted: over 1Gi"},
		"refused by its node":  {[]edit{fails("OutOfcpu", "")}, cluster.Lost, "OutOfcpu"},
		"forgotten by a node":  {[]edit{exits(137, "ContainerStatusUnknown"), failed}, cluster.Lost, "its pod failed"},
		"init container":       {[]edit{initFails, failed}, cluster.Failed, "init container fetch: exit status 3"},
		"being preempted":      {[]edit{running, disrupted, deleted}, cluster.Running, ""},
		"preempted":            {[]edit{exits(143, "Error"), disrupted, deleted, failed}, cluster.Pending, "PreemptionByScheduler"},
		"node deleted":         {[]edit{running, disrupted, deleted, failed}, cluster.Pending, "PreemptionByScheduler"},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, one, func(s *scene) {
				s.pod("worker", 0, 0, c.edits...)
				s.want(0, "worker 0", c.state, c.reason)
				s.attach()
				s.want(0, "worker 0", c.state, c.reason)
			})
		})
	}
}

func TestRestartsAreCountedWhoeverWatched(t *testing.T) {
	play(t, one, func(s *scene) {
		old := s.pod("worker", 0, 3, exits(143, "Error"), disrupted, failed)
		between := s.want(0, "worker 0", cluster.Pending, "Preemption")
		s.pod("worker", 0, 4, running)
		s.drop("pods", old)
		after := s.want(0, "worker 0", cluster.Running, "")
		s.attach()
		later := s.want(0, "worker 0", cluster.Running, "")
		if between.Restarts != 4 || after.Restarts != 4 || later != after || between.Node != "" {
			t.Errorf("got %+v, %+v and %+v, want 4 restarts in each", between, after, later)
		}
	})
}

func TestEvictionByANodeIsNoFailure(t *testing.T) {
	play(t, one, func(s *scene) {
		pod := s.pod("worker", 0, 0, exits(137, "Error"))
		s.want(5*time.Second, "worker 0", cluster.Running, "")
		s.edit(pod, disrupted, fails("Evicted", "The node was low on resource: memory."))
		s.want(time.Minute, "worker 0", cluster.Pending, "")
	})
}

func TestSecondContainerDoesNotHideAFailure(t *testing.T) {
	play(t, one, func(s *scene) {
		s.pod("worker", 0, 0, exits(7, "Error"))
		s.want(time.Minute, "worker 0", cluster.Failed, "exit status 7")
	})
}

func TestJobSpeaksForPodsThatWereCollected(t *testing.T) {
	play(t, []placement.Role{workers(5)}, func(s *scene) {
		job := s.job("worker")
		job.Status.CompletedIndexes, job.Status.FailedIndexes = "0,2-3", new("1,4")
		s.put("jobs", job)
		time.Sleep(2 * time.Second)
		s.pod("worker", 4, 0, exits(137, "OOMKilled"), failed) // its watch was only slower
		for i, state := range []cluster.State{cluster.Done, cluster.Lost, cluster.Done, cluster.Done, cluster.OutOfMemory} {
			s.want(10*time.Second, fmt.Sprint("worker ", i), state, "")
		}
	})
}

func TestStop(t *testing.T) {
	stop := func(s *scene) { must(s.t, s.backend.Stop(s.t.Context(), s.launch.Processes()[0])) }
	t.Run("is not taken for a loss when its mark is late", func(t *testing.T) {
		play(t, two, func(s *scene) {
			s.pod("worker", 0, 0, running)
			s.pod("worker", 1, 0, running)
			s.with(func() { s.held = "jobs" })
			stop(s)
			s.want(0, "worker 0", cluster.Stopped, "")
			s.want(time.Minute, "worker 1", cluster.Running, "")
		})
	})
	t.Run("catches a pod that is created afterwards", func(t *testing.T) {
		play(t, two, func(s *scene) {
			stop(s)
			s.want(0, "worker 0", cluster.Stopped, "")
			s.pod("worker", 0, 0)
			s.pod("worker", 1, 0)
			if left := all[*corev1.Pod](s.server, "pods"); len(left) != 1 || left[0].Name != "job-1-worker-1-0" {
				t.Errorf("the pods are %v, want only that of worker 1", left)
			}
		})
	})
	t.Run("of many workers at once loses none, and keeps the Job small", func(t *testing.T) {
		const count, stride = 100_000, 2_500
		synctest.Test(t, func(t *testing.T) {
			b, s := newBackend(t, kube.Options{})
			l := launch(t, workers(count))
			must(t, b.Start(t.Context(), l))
			var stops sync.WaitGroup
			for i := stride - 1; i < count; i += stride {
				stops.Go(func() {
					if err := b.Stop(t.Context(), cluster.Process{Job: l.Job, Launch: 1, Role: "worker", Index: i}); err != nil {
						t.Error(err)
					}
				})
			}
			stops.Wait()
			if marks := s.jobs()[0].Annotations; len(marks) != 1 || len(fmt.Sprint(marks)) > 26_000 {
				t.Errorf("the Job has %d annotations, of %d bytes", len(marks), len(fmt.Sprint(marks)))
			}
			for status, err := range b.Watch(t.Context(), l.Job) {
				if must(t, err); (status.State == cluster.Stopped) != (status.Index%stride == stride-1) {
					t.Fatalf("got %v", status)
				}
				if status.Index == count-1 {
					break
				}
			}
		})
	})
	t.Run("reports a mark that is refused", func(t *testing.T) {
		play(t, two, func(s *scene) {
			s.with(func() { s.frozen = true })
			wantError(s.t, s.backend.Stop(s.t.Context(), s.launch.Processes()[0]), "is invalid")
		})
	})
	t.Run("ends a group, even on a node that is cut off", func(t *testing.T) {
		play(t, group, func(s *scene) {
			pod := s.pod("worker", 0, 0, running)
			stop(s)
			s.edit(pod, deleted)
			s.want(0, "head 0", cluster.Stopped, "")
			s.want(30*time.Second, "worker 0", cluster.Running, "")
			s.want(30*time.Second, "worker 0", cluster.Stopped, "")
		})
	})
	t.Run("keeps an earlier ending", func(t *testing.T) {
		play(t, group, func(s *scene) {
			s.pod("worker", 0, 0, exits(7, "Error"), failed)
			stop(s)
			s.attach()
			s.want(0, "worker 0", cluster.Failed, "")
		})
	})
}

func TestDeletionIsALossUnlessItWasAskedFor(t *testing.T) {
	play(t, group, func(s *scene) {
		s.drop("jobs", s.job("head"))
		s.want(0, "head 0", cluster.Lost, "its Job was deleted")
		must(s.t, s.backend.Remove(s.t.Context(), s.launch.Job))
		s.want(0, "worker 0", cluster.Stopped, "")
	})
}

func TestWatchCatchesUpAfterAnOutage(t *testing.T) {
	for _, compacted := range []bool{false, true} {
		play(t, two, func(s *scene) {
			first, second := s.pod("worker", 0, 0, running), s.pod("worker", 1, 0, running)
			time.Sleep(time.Minute)
			s.with(func() { s.down = true })
			s.edit(first, exits(0, "Completed"))
			s.drop("pods", second)
			s.want(9*time.Minute, "worker 0", cluster.Running, "")
			// A server that has just started knows nobody's rights.
			s.with(func() {
				if s.down, s.refuse = false, errForbidden; compacted {
					s.oldest = len(s.history) + 1
				}
			})
			time.Sleep(5 * time.Second)
			s.with(func() { s.refuse = nil })
			s.want(10*time.Second, "worker 0", cluster.Done, "")
			s.want(0, "worker 1", cluster.Lost, "deleted")
		})
	}
}

func TestWatchGivesUp(t *testing.T) {
	play(t, one, func(s *scene) {
		s.with(func() { s.down = true })
		time.Sleep(11 * time.Minute)
		s.leave()
		wantError(t, s.err, "connection refused")

		time.Sleep(time.Minute)
		s.with(func() { s.down, s.refuse = false, errForbidden })
		s.attach()
		s.leave()
		wantError(t, s.err, "no such role")
	})
}

func TestServerThatNeverAnsweredIsReportedSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, s := newBackend(t, kube.Options{})
		s.down = true
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		wantError(t, b.Start(ctx, launch(t, workers(1))), "connection refused")
	})
}

func TestManyJobsCostThreeWatchesAndNoScans(t *testing.T) {
	play(t, one, func(s *scene) {
		t := s.t
		before := fmt.Sprint(s.requests)
		var jobs sync.WaitGroup
		for i := range 20 {
			l := launch(t, group...)
			l.Job.ID = fmt.Sprint("job", i)
			jobs.Go(func() {
				err := s.backend.Start(t.Context(), l)
				for status, watchErr := range s.backend.Watch(t.Context(), l.Job) {
					if err = errors.Join(err, watchErr); status.Job != l.Job {
						t.Errorf("%s was told of %+v", l.Job.ID, status)
					}
					break
				}
				if err := errors.Join(err, s.backend.Stop(t.Context(), l.Processes()[0]), s.backend.Remove(t.Context(), l.Job)); err != nil {
					t.Error(err)
				}
			})
		}
		jobs.Wait()
		if after := fmt.Sprint(s.requests); after != before || len(s.jobs()) != 1 {
			t.Errorf("the requests went from %s to %s, and %d Jobs are left", before, after, len(s.jobs()))
		}
	})
}
