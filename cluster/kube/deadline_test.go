package kube_test

import (
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
)

func TestGroupThatStartsInPartIsReleased(t *testing.T) {
	play(t, group, func(s *scene) {
		started := s.pod("head", 0, 0, running)
		s.pod("worker", 0, 0, unschedulable)
		s.want(14*time.Minute, "worker 0", cluster.Pending, "Insufficient cpu")
		const reason = "worker 0 had not started after 15m0s: Unschedulable: 3 Insufficient cpu"
		s.want(61*time.Second, "worker 0", cluster.Rejected, reason)
		if s.job("head").Spec.ActiveDeadlineSeconds == nil {
			t.Error("the head's Job was left to run")
		}
		s.edit(started, exits(143, "Error"), deleted)
		s.want(0, "head 0", cluster.Rejected, reason)
		s.attach()
		s.want(0, "head 0", cluster.Rejected, reason)
	})
}

func TestWorkersMayWaitWhileOthersWork(t *testing.T) {
	play(t, two, func(s *scene) {
		busy := s.pod("worker", 0, 0, running)
		s.pod("worker", 1, 0, unschedulable)
		s.want(time.Hour, "worker 1", cluster.Pending, "Insufficient cpu")
		s.edit(busy, exits(0, "Completed"))
		s.want(14*time.Minute, "worker 1", cluster.Pending, "Insufficient cpu")
		s.want(2*time.Minute, "worker 1", cluster.Rejected, "Insufficient cpu")
	})
}

func TestPatienceDependsOnTheReason(t *testing.T) {
	refused := func(message string) func(*scene) {
		return func(s *scene) { s.warn(s.job("worker"), "FailedCreate", message) }
	}
	for reason, c := range map[string]struct {
		happens  func(*scene)
		patience time.Duration
	}{
		"InvalidImageName":      {func(s *scene) { s.pod("worker", 0, 0, waits("InvalidImageName", "upper case")) }, 0},
		"ImagePullBackOff: 404": {func(s *scene) { s.pod("worker", 0, 0, waits("ImagePullBackOff", "404")) }, 2 * time.Minute},
		"violates PodSecurity":  {refused("forbidden: violates PodSecurity"), 2 * time.Minute},
		"exceeded quota":        {refused("forbidden: exceeded quota"), 10 * time.Minute},
		"FailedMount: no server": {func(s *scene) {
			s.warn(s.pod("worker", 0, 0, waits("ContainerCreating", "")), "FailedMount", "no server")
		}, 10 * time.Minute},
	} {
		t.Run(reason, func(t *testing.T) {
			play(t, one, func(s *scene) {
				time.Sleep(5 * time.Minute) // as for an autoscaler
				c.happens(s)
				if c.patience > 0 {
					s.want(c.patience-3*time.Second, "worker 0", cluster.Pending, reason)
				}
				s.want(6*time.Second, "worker 0", cluster.Rejected, reason)
			})
		})
	}
}

func TestControllersPauseDoesNotCount(t *testing.T) {
	play(t, one, func(s *scene) {
		s.pod("worker", 0, 8, exits(143, "Error"), disrupted, failed)
		time.Sleep(10 * time.Minute)
		s.pod("worker", 0, 9, unschedulable)
		s.want(14*time.Minute, "worker 0", cluster.Pending, "")
		s.want(2*time.Minute, "worker 0", cluster.Rejected, "after 15m")
	})
}

func TestDeadlineInAnOutageSparesAPodThatStarted(t *testing.T) {
	play(t, one, func(s *scene) {
		pod := s.pod("worker", 0, 0, unschedulable)
		time.Sleep(14 * time.Minute)
		s.with(func() { s.down, s.held = true, "pods" })
		s.edit(pod, running)
		time.Sleep(3 * time.Minute)
		s.with(func() { s.down = false })
		time.Sleep(8 * time.Second)
		s.with(func() { s.held = "" })
		s.want(5*time.Minute, "worker 0", cluster.Running, "")
	})
}
