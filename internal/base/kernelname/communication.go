package kernelname

import (
	"regexp"
	"strings"
)

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(strings.Join(patterns, "|"))
}

// communicationNamespace matches the namespaces in which kernels communicate whatever their names are.
var communicationNamespace = anyOf(
	`\b(deep_ep|hybrid_ep|mscclpp|quickreduce|nvshmem|rocshmem)::`,
	`\bc10d::(symmetric_memory|intra_node_comm|nvshmem_extension)::`,
	`\bflashinfer::(comm|mixed_comm)::`,
	`\bmori::(collective|shmem)::`,
)

// communicationName matches the kernels that are known by a name of their own.
var communicationName = anyOf(
	// NCCL has ncclDevKernel_*, before that ncclKernel_*, and ncclSymkDevKernel_*. RCCL adds its own and MSCCL's.
	`^(nccl|rccl|msccl)[A-Z_]`,
	`^oneRankReduce$`,
	// NVSHMEM, and the like of AMD.
	`^(nvshmem|rocshmem|mori_shmem)[ix]?_`,
	`^(barrier|sync|broadcast|fcollect|rdxn)_on_stream_kernel`,
	// The custom all-reduce of vLLM, SGLang and AITER.
	`^cross_device_`,
	`^(ar|ag|rs)_(ll_)?gfx\d+`,
	// The userbuffers of Transformer Engine and TensorRT-LLM.
	`^userbuffers_`,
	`^kuserbuffers_(push|pull)`,
	// PyTorch's symmetric memory.
	`^multimem_`,
	// The expert parallelism of TensorRT-LLM, FlashInfer and MORI.
	`^moeA2A(Dispatch|Combine)`,
	`^Ep(Dispatch|Combine)(InterNode|IntraNode|LowLatency|Sync|All)`,
)

// collective matches the name of a collective among a kernel's words. A reduction, a gather or a scatter alone
// stays on its device.
var collective = regexp.MustCompile(
	`(^|_|shot)(all_?reduce|all_?gatherv?|reduce_?scatterv?|all_?(to|2)_?allv?)($|[_\d])`,
)

// local matches the words of kernels that the patterns above would take, and that stay on their device.
var local = anyOf(
	// TorchInductor names a kernel after the operators near it, and a collective may be among them.
	`^triton_[a-z]+_fused_`,
	// The threads of one block also "all-reduce".
	`(^|_)(block|warp|wave|wavefront|thread|cta)_(all_?reduce|all_?gather|reduce_?scatter)`,
	// DeepEP counts the tokens for each expert before it sends them.
	`^get_dispatch_layout$`,
)

// wordStart matches where a word begins in camel case.
var wordStart = regexp.MustCompile(`([a-z\d])([A-Z])`)

// communicates reports whether a function exchanges data with other devices, or waits for them. Only its
// namespaces and its own name count: any kernel may have a library's type among its arguments.
func communicates(function string) bool {
	qualified, name, words := partsOf(function)
	if local.MatchString(words) {
		return false
	}
	return communicationNamespace.MatchString(qualified) ||
		communicationName.MatchString(name) ||
		collective.MatchString(words)
}

// partsOf returns a function's name with its namespaces, its own name, and the words of that with underscores.
func partsOf(function string) (qualified, name, words string) {
	qualified, _, _ = strings.Cut(anonymous.Replace(function), "<")
	name = qualified[strings.LastIndexByte(qualified, ':')+1:]
	return qualified, name, strings.ToLower(wordStart.ReplaceAllString(name, "${1}_$2"))
}

// operations has the names that package activity gives the collectives. One that is part of another comes after it.
var operations = []string{
	"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "send_recv", "broadcast", "reduce",
}

// operationOf returns the collective that a communication kernel's name tells, or the empty string.
func operationOf(function string) string {
	_, name, words := partsOf(function)
	switch {
	case strings.HasPrefix(name, "cross_device_reduce") && !strings.Contains(words, "scatter"):
		return "all_reduce"
	case name == "oneRankReduce":
		return "" // It stands for any reduction on a communicator of one rank.
	}
	return OperationIn(words)
}

// OperationIn returns the collective that some words in lower case name, with or without underscores between them.
// It returns the empty string if there is none.
func OperationIn(words string) string {
	letters := strings.NewReplacer("_", "", "all2all", "alltoall").Replace(words)
	for _, operation := range operations {
		if strings.Contains(letters, strings.ReplaceAll(operation, "_", "")) {
			return operation
		}
	}
	return ""
}
