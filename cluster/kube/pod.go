package kube

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/millrace/millrace/cluster/internal/nodegroup"
	"github.com/millrace/millrace/cluster/placement"
)

// workerName is that of the container that runs the process, whatever the template called it.
const workerName = "worker"

// template returns the pod that every role starts from: the user's, with the options and the defaults applied.
func (o *Options) template(image string) (*corev1.PodTemplateSpec, error) {
	pod := cmp.Or(o.Template, &corev1.PodTemplateSpec{}).DeepCopy()
	spec := &pod.Spec
	if len(spec.Containers) == 0 {
		spec.Containers = make([]corev1.Container, 1)
	}
	worker := &spec.Containers[0]
	worker.Name, worker.Image = workerName, cmp.Or(image, worker.Image)
	switch {
	case worker.Image == "":
		return nil, errors.New("there is no image: give one to New, or in the template")
	case (o.Claim == "") != (o.Mount == ""):
		return nil, fmt.Errorf("the claim is %q and its mount is %q: set both or neither", o.Claim, o.Mount)
	case o.Mount != "" && !path.IsAbs(o.Mount):
		return nil, fmt.Errorf("the mount %q is not an absolute path", o.Mount)
	}
	if o.Claim != "" {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: o.Claim}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: manager, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}})
		worker.VolumeMounts = append(worker.VolumeMounts, corev1.VolumeMount{Name: manager, MountPath: o.Mount})
	}
	worker.TerminationMessagePolicy = cmp.Or(worker.TerminationMessagePolicy, corev1.TerminationMessageFallbackToLogsOnError)
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.Tolerations = append(spec.Tolerations, o.Tolerations...)
	// The driver's binary runs on its own kind of machine only.
	spec.NodeSelector = labels.Merge(labels.Set{corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH}, spec.NodeSelector)
	// As process 1, a worker would be deaf to signals that it does not handle, and would collect zombies.
	spec.ShareProcessNamespace = cmp.Or(spec.ShareProcessNamespace, new(!spec.HostPID))
	if spec.ServiceAccountName == "" {
		spec.AutomountServiceAccountToken = cmp.Or(spec.AutomountServiceAccountToken, new(false))
	}
	// The job directory is private to the driver's user.
	if security := orNew(&spec.SecurityContext); security.RunAsUser == nil {
		security.RunAsUser = new(int64(os.Getuid()))
		security.RunAsGroup = cmp.Or(security.RunAsGroup, new(int64(os.Getgid())))
	}
	return pod, nil
}

// pod returns a copy of the template, kept to a role's nodes.
func (b *Backend) pod(role placement.Role) (*corev1.PodTemplateSpec, error) {
	rule, err := nodegroup.For(role, b.groups)
	if err != nil {
		return nil, err
	}
	pod := b.template.DeepCopy()
	if pod.Labels == nil {
		pod.Labels = make(map[string]string)
	}
	return pod, restrict(&pod.Spec, rule)
}
