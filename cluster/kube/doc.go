// Package kube runs a cluster's jobs on Kubernetes.
//
//	backend, err := kube.New("debian:12", kube.Options{Claim: "scratch", Mount: "/scratch"})
//	job, err := cluster.Submit(ctx, backend, simulate, inputs, cluster.Options{Dir: "/scratch/sweep"})
//
// The job directory must be on a volume that the driver and the pods mount at the same path. The driver's binary is
// copied there, so the image need only be able to run it.
//
// A job, in lower case, is the cluster package's; a Job is Kubernetes'. Each role of a launch becomes an Indexed Job,
// and each process a pod. The Job controller replaces a pod that was disrupted, by preemption, eviction or the loss of
// its node; every other ending is final, and is the driver's to act on. The file rbac.yaml holds the rights that a
// driver needs.
package kube
