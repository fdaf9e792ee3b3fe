package kube

import (
	"context"
	"encoding/json"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"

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
	var job batchv1.Job
	found, err := b.api.jobs.get(ctx, jobName(p), &job)
	if !found || err != nil || p.Index < 0 || p.Index >= size(&job) || job.Annotations[markStopped] != "" {
		return err
	}
	if isGroup(&job) || size(&job) == 1 {
		return b.release(ctx, p, markStopped, "true")
	}
	if err := b.api.jobs.patch(ctx, job.Name, markPatch(stoppedMark(p.Index), "true", false)); err != nil {
		return err
	}
	// This fails the process's index, which the Job controller then leaves be.
	return b.api.pods.deleteLabelled(ctx, selectProcess(p))
}

// release ends the Jobs of a process's launch, and marks them with the cause. They stay, so that a later driver can
// read it and does not start them again.
func (b *Backend) release(ctx context.Context, p cluster.Process, mark, value string) error {
	names, err := b.jobNames(ctx, p.Job, jobName(cluster.Process{Job: p.Job, Launch: p.Launch}))
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := b.api.jobs.patch(ctx, name, markPatch(mark, value, true)); err != nil {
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
		if err := b.api.jobs.patch(ctx, name, markPatch(markStopped, "true", false)); err != nil {
			return err
		}
		if err := b.api.jobs.delete(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
