package nvml

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/nvmltest"
)

func TestLayout(t *testing.T) {
	var c strings.Builder
	c.WriteString("#include <nvml.h>\n#include <stddef.h>\n#include <limits.h>\n")
	staticAssert := func(expression string, want uint64) {
		fmt.Fprintf(&c, "_Static_assert((unsigned long long)(%s) == %dULL, %q);\n", expression, want, expression)
	}
	for name, ours := range map[string]any{
		"nvmlUtilization_t":              utilization{},
		"nvmlMemory_t":                   memoryV1{},
		"nvmlMemory_v2_t":                memoryV2{},
		"nvmlTemperature_t":              temperature{},
		"nvmlSample_t":                   sample{},
		"nvmlFieldValue_t":               fieldValue{},
		"nvmlProcessInfo_t":              processInfo{},
		"nvmlProcessInfo_v2_t":           processInfo{},
		"nvmlProcessUtilizationSample_t": processUtilization{},
		"nvmlEventData_t":                eventData{},
		"nvmlGpmSupport_t":               gpmSupport{},
		"nvmlGpmMetric_t":                gpmMetric{},
		"nvmlGpmMetricsGet_t":            gpmRequest{},
	} {
		layout := reflect.TypeOf(ours)
		staticAssert("sizeof("+name+")", uint64(layout.Size()))
		for field := range layout.Fields() {
			staticAssert(fmt.Sprintf("offsetof(%s, %s)", name, field.Name), uint64(field.Offset))
			staticAssert(fmt.Sprintf("sizeof(((%s *)0)->%s)", name, field.Name), uint64(field.Type.Size()))
		}
	}
	for code, name := range resultNames {
		staticAssert("NVML_ERROR_"+name, uint64(code))
	}
	for name, ours := range map[string]uint64{
		"NVML_CLOCK_SM":                                  clockSM,
		"NVML_CLOCK_MEM":                                 clockMemory,
		"NVML_MEMORY_ERROR_TYPE_CORRECTED":               eccCorrected,
		"NVML_MEMORY_ERROR_TYPE_UNCORRECTED":             eccUncorrected,
		"NVML_VOLATILE_ECC":                              eccVolatile,
		"NVML_TEMPERATURE_GPU":                           sensorCore,
		"NVML_ENCODER_QUERY_H264":                        encoderH264,
		"NVML_TOTAL_POWER_SAMPLES":                       powerSamples,
		"NVML_FI_DEV_C2C_LINK_COUNT":                     fieldC2CLinkCount,
		"NVML_GPM_METRIC_C2C_TOTAL_TX_PER_SEC":           gpmC2CTransmit,
		"NVML_GPM_METRIC_C2C_TOTAL_RX_PER_SEC":           gpmC2CReceive,
		"NVML_GPU_UTILIZATION_SAMPLES":                   utilizationSamples,
		"nvmlEventTypeXidCriticalError":                  eventXid,
		"NVML_DEVICE_MIG_ENABLE":                         migEnabled,
		"NVML_DEVICE_UUID_V2_BUFFER_SIZE":                textSize,
		"NVML_DEVICE_NAME_V2_BUFFER_SIZE":                textSize,
		"NVML_FI_DEV_MEMORY_TEMP":                        fieldMemoryTemperature,
		"NVML_FI_DEV_NVLINK_LINK_COUNT":                  fieldLinkCount,
		"NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX":          fieldNVLinkTransmit,
		"NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX":          fieldNVLinkReceive,
		"NVML_FI_DEV_PCIE_COUNT_TX_BYTES":                fieldPCIeTransmit,
		"NVML_FI_DEV_PCIE_COUNT_RX_BYTES":                fieldPCIeReceive,
		"UINT_MAX":                                       allLinks,
		"NVML_VALUE_TYPE_UNSIGNED_INT":                   valueUint32,
		"NVML_VALUE_TYPE_UNSIGNED_LONG":                  valueUlong,
		"NVML_VALUE_TYPE_UNSIGNED_LONG_LONG":             valueUint64,
		"NVML_GPM_METRIC_GRAPHICS_UTIL":                  gpmBusy,
		"NVML_GPM_METRIC_SM_UTIL":                        gpmSM,
		"NVML_GPM_METRIC_SM_OCCUPANCY":                   gpmOccupancy,
		"NVML_GPM_METRIC_ANY_TENSOR_UTIL":                gpmTensor,
		"NVML_GPM_METRIC_DRAM_BW_UTIL":                   gpmDRAM,
		"NVML_GPM_METRIC_FP64_UTIL":                      gpmFP64,
		"NVML_GPM_METRIC_FP32_UTIL":                      gpmFP32,
		"NVML_GPM_METRIC_FP16_UTIL":                      gpmFP16,
		"NVML_GPM_METRIC_PCIE_TX_PER_SEC":                gpmPCIeTransmit,
		"NVML_GPM_METRIC_PCIE_RX_PER_SEC":                gpmPCIeReceive,
		"NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC":        gpmNVLinkReceive,
		"NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC":        gpmNVLinkTransmit,
		"nvmlClocksEventReasonGpuIdle":                   reasonIdle,
		"nvmlClocksEventReasonApplicationsClocksSetting": reasonApplication,
		"nvmlClocksEventReasonSwPowerCap":                reasonPowerCap,
		"nvmlClocksThrottleReasonHwSlowdown":             reasonHardware,
		"nvmlClocksEventReasonSyncBoost":                 reasonSyncBoost,
		"nvmlClocksEventReasonSwThermalSlowdown":         reasonThermalSoftware,
		"nvmlClocksThrottleReasonHwThermalSlowdown":      reasonThermalHardware,
		"nvmlClocksThrottleReasonHwPowerBrakeSlowdown":   reasonPowerBrake,
		"nvmlClocksEventReasonDisplayClockSetting":       reasonDisplay,
		"nvmlMemory_v2":                                  uint64(memoryVersion),
		"nvmlTemperature_v1":                             uint64(temperatureVersion),
		"NVML_GPM_SUPPORT_VERSION":                       gpmSupportVersion,
		"NVML_GPM_METRICS_GET_VERSION":                   gpmRequestVersion,
		"NVML_VALUE_NOT_AVAILABLE":                       notAvailable,
	} {
		staticAssert(name, ours)
	}
	path := filepath.Join(t.TempDir(), "layout.c")
	require.NoError(t, os.WriteFile(path, []byte(c.String()), 0o600))
	nvmltest.CC(t, "-fsyntax-only", path)
}
