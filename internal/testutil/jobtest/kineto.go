package jobtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

type object = map[string]any

// WriteKineto writes a trace for each rank into a folder, and returns their paths by rank. They are like those of an
// older torch.profiler, in which only the kernels' names tell of collectives.
func (s *Simulation) WriteKineto(t testing.TB, folder string) []string {
	t.Helper()
	var paths []string
	for _, r := range s.ranks {
		c := &capture{job: &s.job, rank: r}
		text, err := json.Marshal(object{
			"schemaVersion":   1,
			"distributedInfo": object{"backend": "nccl", "rank": r.number, "world_size": s.job.Ranks},
			"traceEvents":     c.kinetoEvents(),
		})
		require.NoError(t, err)
		path := filepath.Join(folder, fmt.Sprintf("rank%d.json", r.number))
		require.NoError(t, os.WriteFile(path, text, 0o600))
		paths = append(paths, path)
	}
	return paths
}

func (c *capture) kinetoEvents() (events []object) {
	add := func(category, name string, pid, tid uint64, start, end int64, args object) {
		const microsecond = 1000
		from := c.clock(start) / microsecond
		events = append(events, object{
			"ph":   "X",
			"cat":  category,
			"name": name,
			"pid":  pid,
			"tid":  tid,
			"ts":   from,
			"dur":  c.clock(end)/microsecond - from,
			"args": args,
		})
	}
	for number, s := range c.rank.steps[1:] {
		add("user_annotation", fmt.Sprint("ProfilerStep#", number), firstPID, thread, s.start, s.end, object{})
		for _, k := range s.kernels {
			args := object{"correlation": c.newID(), "device": 0, "stream": k.stream}
			add("cuda_runtime", "cudaLaunchKernel", firstPID, thread, k.launched, k.launched+launchLead/2, args)
			add("kernel", k.name, 0, k.stream, k.start, k.end, args)
		}
	}
	return events
}
