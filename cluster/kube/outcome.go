package kube

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"syscall"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/millrace/millrace/cluster"
)

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func workerStatus(pod *corev1.Pod) corev1.ContainerStatus {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == workerName {
			return c
		}
	}
	return corev1.ContainerStatus{}
}

// disruption returns why a pod is being taken away by preemption, eviction or
// the loss of its node, or "". The Job controller replaces such a pod.
func disruption(pod *corev1.Pod) string {
	if c := podCondition(pod, corev1.DisruptionTarget); c.Status == corev1.ConditionTrue {
		return cmp.Or(because(c.Reason, c.Message), string(c.Type))
	}
	return ""
}

// waiting returns the container that holds a pod up, if one says why.
func waiting(pod *corev1.Pod) corev1.ContainerStateWaiting {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := c.State.Waiting; w != nil && w.Reason != "PodInitializing" {
			return *w
		}
	}
	return corev1.ContainerStateWaiting{}
}

// generation returns how many pods the Job controller has replaced before this one.
func generation(pod *corev1.Pod) int {
	n, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation])
	return n
}

// podStatus translates a pod, leaving aside whether it was disrupted or told to stop.
func podStatus(pod *corev1.Pod, gone bool) cluster.Status {
	s := cluster.Status{Node: pod.Spec.NodeName}
	scheduled := podCondition(pod, corev1.PodScheduled)
	if s.Node != "" {
		s.Placed = cmp.Or(scheduled.LastTransitionTime.Time, pod.CreationTimestamp.Time)
	}
	worker := workerStatus(pod).State
	if worker.Running != nil {
		s.State, s.Started = cluster.Running, worker.Running.StartedAt.Time
	}
	// Kubelet makes up an ending for a container that it never ran or cannot find.
	end := worker.Terminated
	if end != nil && end.Reason == "ContainerStatusUnknown" {
		end = nil
	}
	switch {
	case end != nil:
		s.State, s.ExitCode, s.Finished = endState(pod, end), int(end.ExitCode), end.FinishedAt.Time
		if s.State != cluster.Rejected {
			s.Started = end.StartedAt.Time
		}
		if s.State != cluster.Done {
			s.Reason = because(fmt.Sprintf("%s, exit status %d", end.Reason, end.ExitCode), end.Message)
		}
	case pod.Status.Phase == corev1.PodFailed:
		s.State, s.Reason = cluster.Lost, cmp.Or(because(pod.Status.Reason, pod.Status.Message), "its pod failed")
		for _, c := range pod.Status.InitContainerStatuses {
			if end := c.State.Terminated; end != nil && end.ExitCode != 0 && pod.DeletionTimestamp == nil {
				s.State, s.Reason = cluster.Failed, because(fmt.Sprintf("init container %s: exit status %d", c.Name, end.ExitCode), end.Message)
			}
		}
	case gone || pod.DeletionTimestamp != nil && s.State == cluster.Pending:
		s.State, s.Reason = cluster.Lost, "its pod was deleted"
	case s.State == cluster.Pending:
		w := waiting(pod)
		s.Reason = cmp.Or(because(w.Reason, w.Message), because(scheduled.Reason, scheduled.Message))
	}
	if pod.Status.Reason == "Evicted" && s.State != cluster.Done { // undisrupted, so over a limit of its own
		s.State, s.Reason = cluster.Failed, because(pod.Status.Reason, pod.Status.Message)
	}
	return s
}

func endState(pod *corev1.Pod, end *corev1.ContainerStateTerminated) cluster.State {
	const killed = 128 + int32(syscall.SIGKILL)
	switch {
	case end.ExitCode == 0:
		return cluster.Done
	case end.Reason == "OOMKilled":
		return cluster.OutOfMemory
	case end.Reason == "StartError" || end.Reason == "ContainerCannotRun":
		return cluster.Rejected
	case end.ExitCode == cluster.ExitTerminated:
		return cluster.Preempted
	case end.ExitCode == killed && pod.DeletionTimestamp == nil && pod.Status.Reason == "":
		// Kubernetes did not do it, which leaves the kernel. A busy containerd misses some of its OOM kills.
		return cluster.OutOfMemory
	case end.ExitCode == killed || end.Reason == "Unknown": // the latter after a reboot
		return cluster.Lost
	default:
		return cluster.Failed
	}
}

// because joins Kubernetes' word for something and its sentence.
func because(reason, message string) string {
	message = strings.Join(strings.Fields(message), " ")
	if reason == "" || message == "" {
		return reason + message
	}
	return reason + ": " + message
}

// indexes yields those below a limit in a list such as "1,3-5".
func indexes(list string, limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for span := range strings.SplitSeq(list, ",") {
			from, to, _ := strings.Cut(span, "-")
			i, err := strconv.Atoi(from)
			last, _ := strconv.Atoi(cmp.Or(to, from))
			for ; err == nil && i <= min(last, limit-1); i++ {
				if !yield(i) {
					return
				}
			}
		}
	}
}
