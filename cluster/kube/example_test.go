package kube_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/kube"
	"github.com/millrace/millrace/cluster/placement"
)

var square = cluster.NewTask("square", func(_ context.Context, n int) (int, error) { return n * n, nil })

// This is the main function of a driver.
func Example() {
	cluster.ServeIfWorker(square)
	ctx := context.Background()

	backend, err := kube.New("debian:12", kube.Options{Claim: "scratch", Mount: "/scratch"})
	if err != nil {
		log.Fatal(err)
	}
	job, err := cluster.Submit(ctx, backend, square, []int{1, 2, 3}, cluster.Options{Dir: "/scratch/squares"})
	if err != nil {
		log.Fatal(err)
	}
	defer job.Close()
	for result, err := range job.Results(ctx) {
		fmt.Println(result, err)
	}
}

// Workers run at a low priority unless their job has a Priority of 1, on spot nodes too but never on the head,
// with a dataset mounted.
func ExampleOptions() {
	backend, err := kube.New("debian:12", kube.Options{
		Claim: "scratch", Mount: "/scratch",
		PriorityClasses: map[int]string{0: "batch", 1: "urgent"},
		Tolerations:     []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}},
		Nodes:           []placement.Node{{Name: "head", Labels: map[string]string{"pool": "head"}}},
		Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "imagenet"},
			}}},
			Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}}},
		}},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := backend.Preload(context.Background(), placement.Role{}); err != nil {
		log.Fatal(err)
	}
}

// New checks the options before it contacts any server.
func ExampleNew() {
	_, err := kube.New("debian:12", kube.Options{Claim: "scratch"})
	fmt.Println(err)
	// Output: kube: the claim is "scratch" and its mount is "": set both or neither
}
