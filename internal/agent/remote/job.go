package remote

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
)

// jobID returns what all ranks of this start of a job have in common, and no other start has. It returns nothing if
// the process's variables do not show that for certain.
//
// Most of torchrun's variables do not: a second run has the same address, port and run id, and each host counts
// restarts by itself. Slurm and MPI give one id to all the programs that a task's script runs in turn.
func (h Hello) jobID() string {
	fromTorchrun := h.torchrunAttempt()
	if fromTorchrun != "" {
		return fromTorchrun
	}
	// Ranks that torchrun starts again would have the user's id again.
	restarts, _ := h.Number("TORCHELASTIC_MAX_RESTARTS")
	if restarts > 0 {
		return ""
	}
	return h["OTELGPU_JOB_ID"]
}

// torchrunAttempt identifies one attempt of a torchrun that has all ranks on one host, or returns nothing.
// Each rank has its file of errors at LOGS/RUN_RANDOM/attempt_N/LOCAL_RANK/error.json.
func (h Hello) torchrunAttempt() string {
	errorFile := h["TORCHELASTIC_ERROR_FILE"]
	hasAllRanks := h["WORLD_SIZE"] != "" && h["WORLD_SIZE"] == h["LOCAL_WORLD_SIZE"]
	// Each process that torchrun starts leads a session. Any other may be one of several that a script runs in turn.
	ownPID := cmp.Or(h["vpid"], h["pid"]) // The session's id is of the process's own namespace.
	isWorker := ownPID != "" && ownPID == h["session"]
	rankFolder := path.Dir(errorFile)
	if !hasAllRanks || !isWorker || path.Base(rankFolder) != h["LOCAL_RANK"] {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", h["host"], h["MASTER_PORT"], path.Dir(rankFolder)))
	return fmt.Sprintf("torchrun-%x", sum[:8])
}
