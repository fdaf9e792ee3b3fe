package kube

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/cluster"
)

// folder is the backend's own in a job directory.
const folder = "kube"

// The ledger has an empty file for each Job that may exist. To find Jobs by label the API server reads every one in
// the namespace, so that clearing up after many jobs would take quadratic time.
func ledger(job cluster.JobRef) string { return filepath.Join(job.Dir, folder, "jobs") }

func record(job cluster.JobRef, name string) error {
	if err := os.MkdirAll(ledger(job), 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(ledger(job), name), nil, 0o600)
}

// jobNames returns those of a job's Jobs whose names start with a prefix.
func (b *Backend) jobNames(ctx context.Context, job cluster.JobRef, prefix string) ([]string, error) {
	var names []string
	entries, err := os.ReadDir(ledger(job))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if err != nil { // the job directory has gone
		list, err := b.api.jobs.list(ctx, metav1.ListOptions{LabelSelector: labelJob + "=" + job.ID})
		if err != nil {
			return nil, err
		}
		for _, j := range list.(*batchv1.JobList).Items {
			names = append(names, j.Name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), nil
}
