package backend

import (
	"flag"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/cluster/slurm"
)

func slurmFlags(flags *flag.FlagSet) opener {
	var opts slurm.Options
	flags.StringVar(&opts.Partition, "slurm-partition", "", "submit to partition `NAME`")
	flags.StringVar(&opts.Account, "slurm-account", "", "charge account `NAME`")
	flags.DurationVar(&opts.TimeLimit, "slurm-time", 0, "the time limit `D` of each worker or group")
	flags.Func("slurm-arg", "pass `OPTION`, such as --qos=high, to sbatch; may be repeated", func(arg string) error {
		opts.Args = append(opts.Args, arg)
		return nil
	})
	return func(nodes []placement.Node) (cluster.Backend, error) {
		opts.Nodes = nodes
		return slurm.New(opts), nil
	}
}
