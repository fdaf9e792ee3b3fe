// Package kube runs a cluster's jobs on Kubernetes.
//
//	backend, err := kube.New("debian:12", kube.Options{Claim: "scratch", Mount: "/scratch"})
//	job, err := cluster.Submit(ctx, backend, simulate, inputs, cluster.Options{Dir: "/scratch/sweep"})
//
// The job directory must be on a volume that the driver and the pods mount at
// the same path. The driver's binary is copied there, so the image need only be
// able to run it.
//
// Each role of a launch becomes an Indexed Job, and each process a pod. The Job
// controller replaces a pod that was disrupted; every other ending is final, and
// is the driver's to act on. The file rbac.yaml holds the rights that it needs.
package kube
