package kube

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/nodegroup"
	"github.com/millrace/millrace/cluster/internal/offsite"
	"github.com/millrace/millrace/cluster/placement"
)

// Options configures a Backend.
type Options struct {
	// Config reaches the API server. Nil means what kubectl would use: $KUBECONFIG
	// or ~/.kube/config or, inside a pod, its service account.
	Config *rest.Config
	// Namespace defaults to that of the kubeconfig's context or of the driver's
	// pod, or to "default" if Config is set.
	Namespace string
	// Claim names a PersistentVolumeClaim that holds the job directories, and Mount
	// is the path at which the driver sees it. Pods mount it at the same path. For
	// another kind of volume, leave both empty and mount it in Template.
	Claim, Mount string
	// Tolerations are set on every pod.
	Tolerations []corev1.Toleration
	// PriorityClasses names the PriorityClass for each [cluster.Options.Priority],
	// since a pod cannot state a number. Any priority but 0 must have one.
	PriorityClasses map[int]string
	// GPUResource is the name under which nodes offer GPUs. Empty means "nvidia.com/gpu".
	GPUResource string
	// Template is the pod to start from. Its first container, if it has one,
	// becomes the worker, and keeps all but its name and command.
	Template *corev1.PodTemplateSpec
	// Nodes declares node groups. A group stands for the nodes that have its labels
	// or, if it has no labels, its nodes' names. Work that needs CPUs or GPUs is
	// kept off a group that declares none.
	Nodes []placement.Node
	// StartTimeout is how long a group may take to start in full, and how long
	// workers may wait while none of their job runs. Zero means 15 minutes, which
	// leaves an autoscaler time to add nodes.
	StartTimeout time.Duration
	// Logger hears of requests that are repeated, and the server's warnings. Nil is silent.
	Logger *slog.Logger
}

// Backend is a [cluster.Backend] for Kubernetes 1.29 or later. All its jobs share
// three watches, which last only while a job is watched, so it needs no closing.
type Backend struct {
	template *corev1.PodTemplateSpec
	gpu      corev1.ResourceName
	classes  map[int]string
	groups   []nodegroup.Group
	deadline time.Duration

	api      api
	hub      hub
	programs offsite.Programs
}

var _ cluster.Backend = (*Backend)(nil)

// New returns a backend whose processes run in an image, which may be empty if
// the template names one. It reads the configuration, but contacts no server.
func New(image string, opts Options) (*Backend, error) {
	template, err := opts.template(image)
	if err != nil {
		return nil, fmt.Errorf("kube: %w", err)
	}
	if opts.StartTimeout < 0 {
		return nil, fmt.Errorf("kube: Options.StartTimeout is %v: want zero or more", opts.StartTimeout)
	}
	if opts.Config == nil {
		if err := opts.loadConfig(); err != nil {
			return nil, fmt.Errorf("kube: %w", err)
		}
	}
	api, err := newAPI(opts.Config, cmp.Or(opts.Namespace, corev1.NamespaceDefault), cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, fmt.Errorf("kube: %w", err)
	}
	return &Backend{
		template: template,
		gpu:      corev1.ResourceName(cmp.Or(opts.GPUResource, "nvidia.com/gpu")),
		classes:  maps.Clone(opts.PriorityClasses),
		groups:   nodegroup.Of(opts.Nodes),
		deadline: cmp.Or(opts.StartTimeout, 15*time.Minute),
		api:      api,
	}, nil
}

func (o *Options) loadConfig() (err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules, rules.WarnIfAllMissing = nil, false
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	if o.Config, err = loaded.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return fmt.Errorf("found no kubeconfig in %v, and this is not a pod with a service account", rules.Precedence)
	}
	if err == nil && o.Namespace == "" {
		o.Namespace, _, err = loaded.Namespace()
	}
	return err
}

// Start creates the launch's Jobs. Their names follow from the launch, so the
// API server itself refuses a second copy.
func (b *Backend) Start(ctx context.Context, l cluster.Launch) error {
	if err := b.start(ctx, l); err != nil {
		return fmt.Errorf("kube: launch %d: %w", l.Number, err)
	}
	return nil
}

func (b *Backend) start(ctx context.Context, l cluster.Launch) (err error) {
	if err := offsite.Check(l); err != nil {
		return err
	}
	jobs := make([]*batchv1.Job, len(l.Roles))
	for i, role := range l.Roles {
		if jobs[i], err = b.job(l, role); err != nil {
			return err
		}
	}
	command, err := b.programs.Stage(l, folder)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		job.Spec.Template.Spec.Containers[0].Command = literals(command)
		if err := record(l.Job, job.Name); err != nil {
			return err
		}
		if err := b.api.jobs.create(ctx, job.Name, job); err != nil {
			return err
		}
	}
	return nil
}
