package cuptitrace

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/counters"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptilib"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/nvcounters"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/cuptitest"
)

const version13_2 = 130200

// Each entry has a struct of cupti_ranges_abi.h, CUPTI's, and their fields as ours=theirs.
// The last is the one at which the capture code ends the struct.
const rangeLayouts = `
initialize Profiler_Initialize reserved=pPriv;
chip Device_GetChipName device=deviceIndex name=pChipName;
availability Profiler_GetCounterAvailability context=ctx size=counterAvailabilityImageSize
	image=pCounterAvailabilityImage;
host Profiler_Host_Initialize type=profilerType chip=pChipName availability=pCounterAvailabilityImage
	host=pHostObject;
add Profiler_Host_ConfigAddMetrics host=pHostObject names=ppMetricNames count=numMetrics;
config_size Profiler_Host_GetConfigImageSize host=pHostObject size=configImageSize;
config Profiler_Host_GetConfigImage host=pHostObject size=configImageSize image=pConfigImage;
evaluate Profiler_Host_EvaluateToGpuValues host=pHostObject data=pCounterDataImage size=counterDataImageSize
	range=rangeIndex names=ppMetricNames count=numMetrics values=pMetricValues;
object Profiler_Host_Deinitialize object=pHostObject;
object RangeProfiler_Start object=pRangeProfilerObject;
object RangeProfiler_Disable object=pRangeProfilerObject;
enable RangeProfiler_Enable context=ctx object=pRangeProfilerObject;
data_size RangeProfiler_GetCounterDataSize object=pRangeProfilerObject names=pMetricNames count=numMetrics
	ranges=maxNumOfRanges nodes=maxNumRangeTreeNodes size=counterDataSize;
data RangeProfiler_CounterDataImage_Initialize object=pRangeProfilerObject size=counterDataSize
	data=pCounterData;
set_config RangeProfiler_SetConfig object=pRangeProfilerObject config_size=configSize config=pConfig
	size=counterDataImageSize data=pCounterDataImage range=range replay=replayMode ranges=maxRangesPerPass
	levels=numNestingLevels min_level=minNestingLevel pass=passIndex level=targetNestingLevel;
stop RangeProfiler_Stop object=pRangeProfilerObject pass=passIndex level=targetNestingLevel
	all_passes=isAllPassSubmitted;
decode RangeProfiler_DecodeData object=pRangeProfilerObject dropped=numOfRangeDropped;
info RangeProfiler_GetCounterDataInfo data=pCounterDataImage size=counterDataImageSize ranges=numTotalRanges`

const rangeChecks = `
	#include <cupti.h>
	#include <cupti_target.h>
	#include <cupti_profiler_host.h>
	#include <cupti_range_profiler.h>
	#include "cupti_ranges_abi.h"
	#include "cupti_abilities.h"
	#define SAME(a, b) static_assert((long)(a) == (long)(b), #a " is not " #b);
	#define FIELD(ours, a, theirs, b) SAME(offsetof(abi_##ours, a), offsetof(theirs, b)) \
		SAME(sizeof(abi_##ours::a), sizeof(theirs::b))
	#define CALL(a, b) FIELD(call, a, CUpti_CallbackData, b)
	#define SHAPE(type, base) SAME(offsetof(type, gridDimX), base) \
		SAME(offsetof(type, blockDimX), base + offsetof(abi_shape, block)) \
		SAME(offsetof(type, sharedMemBytes), base + offsetof(abi_shape, shared_memory))
	CALL(site, callbackSite) CALL(arguments, functionParams) CALL(result, functionReturnValue) CALL(symbol, symbolName)
	CALL(context, context) CALL(correlation, correlationId)
	FIELD(resource, descriptor, CUpti_ResourceData, resourceDescriptor)
	FIELD(graph, node, CUpti_GraphData, node) FIELD(graph, original_node, CUpti_GraphData, originalNode)
	SHAPE(cuLaunchKernel_params, 8) SHAPE(cuLaunchKernel_ptsz_params, 8) SHAPE(CUlaunchConfig, 0)
	SHAPE(cuLaunchCooperativeKernel_params, 8) SHAPE(cuLaunchCooperativeKernel_ptsz_params, 8)
	SAME(offsetof(cuLaunchKernelEx_params, config), 0) SAME(offsetof(cuLaunchKernelEx_ptsz_params, config), 0)
	SAME(ABI_AUTO_RANGE, CUPTI_AutoRange) SAME(ABI_KERNEL_REPLAY, CUPTI_KernelReplay)
	SAME(ABI_CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
	SAME(ABI_CUDA_ERROR_STREAM_CAPTURE_UNJOINED, CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
	#if CUPTI_API_VERSION >= 130100
	SAME(ABI_SIZE(availability, device_counters), CUpti_Profiler_GetCounterAvailability_Params_STRUCT_SIZE)
	#endif
	SAME(CUPTI_API_VERSION >= OTELGPU_CUPTI_13_1,
		CUpti_Profiler_GetCounterAvailability_Params_STRUCT_SIZE > ABI_SIZE(availability, image))
`

func captureFile(t *testing.T, name string) string {
	return cuptitest.ReadFile(t, "../../capture/"+name)
}

// TestLayoutOfTheRangeProfiler uses C++, which some of these headers need.
func TestLayoutOfTheRangeProfiler(t *testing.T) {
	cuptitest.EachRelease(t, func(t *testing.T, r cuptitest.Release) {
		symbols := r.Symbols(t)
		calls := captureFile(t, "cupti_ranges.c")
		function := regexp.MustCompile(`"(cupti[A-Z]\w+)"`)
		hasRanges := r.Version >= cuptiabi.V12_6
		for _, match := range function.FindAllStringSubmatch(calls+captureFile(t, "cupti_counters.c"), -1) {
			name := match[1]
			if hasRanges || name == "cuptiRangeProfilerEnable" {
				assert.Equal(t, hasRanges, symbols[name], "whether the library has %s", name)
			}
		}
		if !hasRanges {
			return
		}
		source := rangeChecks + fmt.Sprintf("SAME(%d, CUPTI_ERROR_OUT_OF_MEMORY)\n", cuptilib.ResultOutOfMemory)
		constant := regexp.MustCompile(`ABI_((?:CB|API|ERROR|PROFILER)\w+) =`)
		for _, match := range constant.FindAllStringSubmatch(captureFile(t, "cupti_ranges_abi.h"), -1) {
			source += fmt.Sprintf("SAME(ABI_%s, CUPTI_%[1]s)\n", match[1])
		}
		for entry := range strings.SplitSeq(rangeLayouts, ";") {
			words := strings.Fields(entry)
			ours := words[0]
			theirs := "CUpti_" + words[1] + "_Params"
			last := ""
			for _, pair := range append([]string{"struct_size=structSize"}, words[2:]...) {
				var field string
				last, field, _ = strings.Cut(pair, "=")
				source += fmt.Sprintf("FIELD(%s, %s, %s, %s)\n", ours, last, theirs, field)
			}
			assert.Contains(t, calls, "("+ours+", "+last, "cupti_ranges.c must end %s at %s", ours, last)
			grew := ours == "availability" && r.Version >= cuptiabi.V13_1 || ours == "host" && r.Version >= version13_2
			if !grew {
				source += fmt.Sprintf("SAME(ABI_SIZE(%s, %s), %s_STRUCT_SIZE)\n", ours, last, theirs)
			}
		}
		compile := exec.Command("c++", "-x", "c++", "-w", "-fsyntax-only", "-I"+r.Include, "-I../../capture", "-")
		compile.Stdin = strings.NewReader(source)
		output, err := compile.CombinedOutput()
		assert.NoError(t, err, "%.3000s", output)
	})
}

// TestLayoutOfTheConfiguration runs the part of cupti_ranges.c that needs no GPU, with the real libraries.
func TestLayoutOfTheConfiguration(t *testing.T) {
	cuptitest.EachRelease(t, func(t *testing.T, r cuptitest.Release) {
		skipUnlessItConfigures(t, r)
		program := filepath.Join(t.TempDir(), "configure")
		compile := exec.Command("cc", "-x", "c", "-I../../capture", "-o", program, "-", "-ldl")
		compile.Stdin = strings.NewReader(`
			#include "cupti_ranges.c"
			struct otelgpu_cupti otelgpu_cupti;
			int main(int count, char **words) {
				otelgpu_cupti.handle = dlopen(words[1], RTLD_NOW);
				((int (*)(uint32_t *))dlsym(otelgpu_cupti.handle, "cuptiGetVersion"))(&otelgpu_cupti.version);
				struct otelgpu_ranges r = {.count = count - 3};
				memcpy(r.names, words + 3, r.count * sizeof *words);
				PARAMS(host, host, .type = ABI_PROFILER_TYPE_RANGE_PROFILER, .chip = strcpy(r.chip, words[2]));
				bool done = call(&r, "cuptiProfilerHostInitialize", &host) && (r.host = host.host, configure(&r));
				done ? printf("configured") : printf("%s %d", r.failed, r.result);
				otelgpu_ranges_free(&r);
			}`)
		output, err := compile.CombinedOutput()
		require.NoError(t, err, "%.3000s", output)
		names, err := nvcounters.Expand(nvcounters.Presets(), counters.PerKernel)
		require.NoError(t, err)
		presets := strings.Join(names, ",")
		for _, c := range []struct{ chip, list, want string }{
			{"GH100", presets, "configured"},
			{"GB202", presets, "configured"},
			{"GH100", "dram__lacking.sum", "cuptiProfilerHostConfigAddMetrics "},
		} {
			if c.chip == "GB202" && r.Version < cuptiabi.V12_8 {
				continue
			}
			arguments := append([]string{r.Library, c.chip, "gpu__time_duration.sum"}, strings.Split(c.list, ",")...)
			run := exec.Command(program, arguments...)
			run.Env = []string{"LD_LIBRARY_PATH=" + r.Root + "/lib"}
			output, err := run.CombinedOutput()
			require.NoError(t, err, "%+v gave %s", c, output)
			assert.Contains(t, string(output), c.want, "%+v", c)
		}
	})
}

// TestLayoutOfAMistypedName has a process for each release, since a process has one CUPTI.
func TestLayoutOfAMistypedName(t *testing.T) {
	if os.Getenv("OTELGPU_TEST_CHILD") != "" {
		mistyped := &report{
			result: 1,
			text:   "cuptiProfilerHostConfigAddMetrics",
			chip:   "GH100",
			list:   instructions + ",dram__byte_read.sum",
		}
		err := mistyped.failure()
		require.ErrorContains(t, err, "did you mean "+dramBytes)
		assert.NotContains(t, err.Error(), instructions)
		return
	}
	name := t.Name()
	cuptitest.EachRelease(t, func(t *testing.T, r cuptitest.Release) {
		skipUnlessItConfigures(t, r)
		child := exec.Command(os.Args[0], "-test.run=^"+name+"$")
		child.Env = []string{"OTELGPU_TEST_CHILD=1", "OTELGPU_CUPTI_PATH=" + r.Library}
		output, err := child.CombinedOutput()
		assert.NoError(t, err, "%.3000s", output)
	})
}

func skipUnlessItConfigures(t *testing.T, r cuptitest.Release) {
	if r.Version < cuptiabi.V12_6 || r.Version >= version13_2 {
		t.Skip("it has no range profiler, or needs a driver")
	}
}
