// Package launcher knows the variables in which launchers of jobs tell a process its place.
package launcher

// Variables are the names that one launcher uses.
type Variables struct {
	Rank      string
	LocalRank string // empty if the launcher has none
	WorldSize string
}

// All are tried in this order. The first that has given the process a rank holds.
var All = []Variables{
	{"RANK", "LOCAL_RANK", "WORLD_SIZE"},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"},
	{"PMI_RANK", "", "PMI_SIZE"},
	{"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS"},
}
