package opname

import (
	"regexp"
	"strings"
)

// Unannotated names the span and the operation of an imported trace's operators that no annotation is around.
// Each such span is a window of time, and no request of the program's.
const Unannotated = "(no annotation)"

// An Author says whose code opened an NVTX or ROCTx range.
type Author uint8

// The authors of ranges.
const (
	// Program is the traced program, in the default domain or in one that it has named.
	Program Author = iota
	// Library is a library that wraps its own calls in ranges, unasked.
	Library
	// Operator is PyTorch, which under emit_nvtx wraps each operator in a range.
	Operator
)

// libraryDomains are the NVTX domains of libraries, in lower case.
var libraryDomains = map[string]bool{
	"cccl": true, "cub": true, "thrust": true, "cutlass": true,
	"nccl": true, "rccl": true, "nvshmem": true, "nixl": true, "ucx": true, "mpi": true,
	"cublas": true, "cublaslt": true, "cublasmp": true, "cudnn": true, "cufft": true, "cufftmp": true,
	"curand": true, "cusolver": true, "cusolvermp": true, "cusparse": true, "cusparselt": true, "cudss": true,
	"cutensor": true, "cutensornet": true, "custatevec": true, "cufile": true, "npp": true, "nvjpeg": true,
	"nvcomp": true, "nvimgcodec": true, "optix": true, "dali": true, "tensorrt": true, "tsl": true, "xla": true,
	"libcudf": true, "cudf_python": true, "rmm": true, "librmm": true, "libkvikio": true, "raft": true,
	"cuvs": true, "cuml": true, "cuml_python": true,
}

var (
	// libraryCall matches the functions after which libraries name their ranges in the default domain, which is
	// the only one that ROCTx has.
	libraryCall = regexp.MustCompile(`^(?:` +
		`(?:cub|thrust|cuda::std|rocprim|hipcub|miopen)::|` +
		`(?:nccl|rccl|cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|hipblas|hipblaslt|miopen)[A-Z]|` +
		`(?:nvshmemx?|nvte|rocblas|hipblaslt|rocblaslt|rocfft|rocsolver|rocsparse)_|` +
		`(?:nccl|gloo):[_a-z]|record_param_comms|FSDP::)`)

	// emitNVTXSuffix matches the start of what emit_nvtx appends to a name.
	emitNVTXSuffix = regexp.MustCompile(`, (seq|op_id|sizes) = `)

	// operatorName matches the name of an operator, such as "aten::mm", or of a step of the autograd engine.
	operatorName = regexp.MustCompile(`^[_a-z][_a-zA-Z0-9]*::`)
)

// OfRange returns the author of a range and, if that is the program, the operation that the range names.
// A range in a named domain has the name "domain: text".
func OfRange(name string) (author Author, operation string) {
	domain, _, hasDomain := strings.Cut(name, ": ")
	if hasDomain && libraryDomains[strings.ToLower(domain)] || libraryCall.MatchString(name) {
		return Library, ""
	}
	if strings.HasPrefix(name, "aten::") {
		return Operator, ""
	}
	suffix := emitNVTXSuffix.FindStringSubmatchIndex(name)
	if suffix == nil {
		return Program, Fold(name)
	}
	// The program's own record_function ranges have the suffix too, but no sequence number.
	hasSequenceNumber := name[suffix[2]:suffix[3]] == "seq"
	if hasSequenceNumber || operatorName.MatchString(name) {
		return Operator, ""
	}
	return Program, Fold(name[:suffix[0]])
}

// WithoutCallDetails returns the name of a range without what emit_nvtx appends to it.
func WithoutCallDetails(name string) string {
	if !strings.Contains(name, " = ") {
		return name
	}
	suffix := emitNVTXSuffix.FindStringIndex(name)
	if suffix == nil {
		return name
	}
	return name[:suffix[0]]
}
