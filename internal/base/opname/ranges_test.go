package opname

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOfRangeTellsTheProgramFromItsLibraries(t *testing.T) {
	type meaning struct {
		author    Author
		operation string
	}
	for name, want := range map[string]meaning{
		"forward":                         {Program, "forward"},
		"step 1234":                       {Program, "step *"},
		"my_engine: decode":               {Program, "my_engine: decode"},
		"Solver::advance":                 {Program, "Solver::advance"},
		"solver::advance":                 {Program, "solver::advance"},
		"FSDP::pre_forward, op_id = 7":    {Library, ""},
		"nccl warm-up":                    {Program, "nccl warm-up"},
		"forward, op_id = 77":             {Program, "forward"},
		"CCCL: cub::DeviceRadixSort":      {Library, ""},
		"NCCL: ncclAllReduce":             {Library, ""},
		"NCCL: range":                     {Library, ""},
		"cuBLAS: cublasLtMatmul":          {Library, ""},
		"TensorRT: Conv_12 + Relu_13":     {Library, ""},
		"thrust::sort":                    {Library, ""},
		"ncclAllReduce":                   {Library, ""},
		"rocblas_sgemm":                   {Library, ""},
		"nccl:all_reduce, op_id = 5":      {Library, ""},
		"aten::mm":                        {Operator, ""},
		"aten::copy_, op_id = 9":          {Operator, ""},
		"c10d::allreduce_, op_id = 9":     {Operator, ""},
		"MmBackward0, seq = 4, op_id = 9": {Operator, ""},
		"autograd::engine::evaluate_function: MmBackward0, op_id = 8": {Operator, ""},
	} {
		author, operation := OfRange(name)
		assert.Equal(t, want, meaning{author, operation}, name)
	}
}
