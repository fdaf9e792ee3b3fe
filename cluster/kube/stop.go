package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/millrace/millrace/cluster"
)

// Stop deletes a worker's pod, or all the pods of a group.
func (b *Backend) Stop(ctx context.Context, p cluster.Process) error {
	if err := b.stop(ctx, p); err != nil {
		return fmt.Errorf("kube: stop %v: %w", p, err)
	}
	return nil
}

func (b *Backend) stop(ctx context.Context, p cluster.Process) error {
	var refused error // the last patch's
	for before := ""; ; {
		var job batchv1.Job
		found, err := b.api.jobs.get(ctx, jobName(p), &job)
		switch {
		case !found || err != nil || p.Index < 0 || p.Index >= size(&job) || job.Annotations[markStopped] != "":
			return err
		case isGroup(&job) || size(&job) == 1:
			return b.release(ctx, p, markStopped, "true")
		case refused != nil && job.Annotations[markIndexes] == before: // so no other Stop came between
			return refused
		}
		before = job.Annotations[markIndexes]
		bits := stoppedIndexes(&job)
		patch := swapPatch(markIndexes, before, bits.SetBit(bits, p.Index, 1).Text(16))
		if refused = b.api.jobs.patch(ctx, job.Name, types.JSONPatchType, patch); refused == nil {
			// This fails the process's index, which the Job controller then leaves be.
			return b.api.pods.deleteLabelled(ctx, selectProcess(p))
		}
	}
}

// swapPatch returns the patch that changes a mark, and is refused unless that still has its old value. A test of the
// Job's version would lose to the controller, which changes the status with every pod.
func swapPatch(mark, old, value string) []byte {
	path := "/metadata/annotations/" + strings.ReplaceAll(mark, "/", "~1")
	data, _ := json.Marshal([]map[string]string{ // maps of strings always encode
		{"op": "test", "path": path, "value": old},
		{"op": "replace", "path": path, "value": value},
	})
	return data
}

// release ends the Jobs of a process's launch, and marks them with the cause. They stay, so that a later driver can
// read it and does not start them again.
func (b *Backend) release(ctx context.Context, p cluster.Process, mark, value string) error {
	names, err := b.jobNames(ctx, p.Job, jobName(cluster.Process{Job: p.Job, Launch: p.Launch}))
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := b.api.jobs.patch(ctx, name, types.MergePatchType, markPatch(mark, value, true)); err != nil {
			return err
		}
	}
	return nil
}

// markPatch returns the patch that marks a Job, and may end it. A deadline that has passed does that for good, where a
// suspended Job would never expire, and a queue such as Kueue would resume it.
func markPatch(mark, value string, end bool) []byte {
	patch := map[string]any{"metadata": map[string]any{"annotations": map[string]string{mark: value}}}
	if end {
		patch["spec"] = map[string]int{"activeDeadlineSeconds": 1}
	}
	data, _ := json.Marshal(patch) // maps of strings and numbers always encode
	return data
}

// Remove deletes the job's Jobs, and through them its pods.
func (b *Backend) Remove(ctx context.Context, job cluster.JobRef) error {
	if err := b.remove(ctx, job); err != nil {
		return fmt.Errorf("kube: remove job %s: %w", job.ID, err)
	}
	return nil
}

func (b *Backend) remove(ctx context.Context, job cluster.JobRef) error {
	names, err := b.jobNames(ctx, job, job.ID+"-")
	if err != nil {
		return err
	}
	for _, name := range names {
		// The mark tells a watcher that the deletion was asked for.
		if err := b.api.jobs.patch(ctx, name, types.MergePatchType, markPatch(markStopped, "true", false)); err != nil {
			return err
		}
		if err := b.api.jobs.delete(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
