package kube

import (
	"fmt"
	"math/big"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/millrace/millrace/cluster"
)

// Everything that the backend creates has labelManager. Jobs and their pods have
// the next three, and the Job controller gives each pod labelIndex.
const (
	manager = "millrace"

	labelManager = "app.kubernetes.io/managed-by"
	labelJob     = "millrace/job"
	labelLaunch  = "millrace/launch"
	labelRole    = "millrace/role"
	labelIndex   = batchv1.JobCompletionIndexAnnotation
)

// Marks are annotations on a Job.
const (
	markGroup    = "millrace/group"    // its launch is a group
	markStopped  = "millrace/stopped"  // all its processes were told to stop
	markRejected = "millrace/rejected" // they could not start, for this reason
	// markIndexes is a hexadecimal number with a bit for each worker that was told to stop. For the largest Job that
	// is 25 kB, of the 256 KiB that an object's annotations may have.
	markIndexes = "millrace/stopped-indexes"
)

func stoppedIndexes(job *batchv1.Job) *big.Int {
	if bits, ok := new(big.Int).SetString(job.Annotations[markIndexes], 16); ok {
		return bits
	}
	return new(big.Int)
}

func selectProcess(p cluster.Process) string {
	return fmt.Sprintf("%s=%s,%s=%d,%s=%s,%s=%d", labelJob, p.Job.ID, labelLaunch, p.Launch, labelRole, p.Role, labelIndex, p.Index)
}

func jobName(p cluster.Process) string { return fmt.Sprintf("%s-%d-%s", p.Job.ID, p.Launch, p.Role) }

// process returns the process that a pod's labels name, or a Job's first.
func process(job cluster.JobRef, labels map[string]string) cluster.Process {
	launch, _ := strconv.Atoi(labels[labelLaunch])
	index, _ := strconv.Atoi(labels[labelIndex])
	return cluster.Process{Job: job, Launch: launch, Role: labels[labelRole], Index: index}
}

func size(job *batchv1.Job) int {
	if job.Spec.Completions == nil {
		return 0
	}
	return int(*job.Spec.Completions)
}

func isGroup(job *batchv1.Job) bool { return job.Annotations[markGroup] != "" }
