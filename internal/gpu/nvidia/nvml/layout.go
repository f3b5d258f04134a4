package nvml

import (
	"encoding/binary"
	"unsafe"
)

// The values of nvml.h that are in use.
const (
	clockSM     = 1
	clockMemory = 2

	eccCorrected   = 0
	eccUncorrected = 1
	eccVolatile    = 0

	sensorCore         = 0
	encoderH264        = 0
	powerSamples       = 0
	utilizationSamples = 1
	eventXid           = 8
	migEnabled         = 1
	textSize           = 96

	fieldMemoryTemperature = 82
	fieldLinkCount         = 91
	fieldNVLinkTransmit    = 138
	fieldNVLinkReceive     = 139
	fieldC2CLinkCount      = 170
	fieldPCIeTransmit      = 197
	fieldPCIeReceive       = 198
	allLinks               = 1<<32 - 1

	valueUint32 = 1
	valueUlong  = 2
	valueUint64 = 3

	gpmBusy           = 1
	gpmSM             = 2
	gpmOccupancy      = 3
	gpmTensor         = 5
	gpmDRAM           = 10
	gpmFP64           = 11
	gpmFP32           = 12
	gpmFP16           = 13
	gpmPCIeTransmit   = 20
	gpmPCIeReceive    = 21
	gpmNVLinkReceive  = 60
	gpmNVLinkTransmit = 61
	gpmC2CTransmit    = 100
	gpmC2CReceive     = 101
	gpmMetricCount    = 477 // it grows with each release, and drivers go by the request's count

	reasonIdle            = 0x1
	reasonApplication     = 0x2
	reasonPowerCap        = 0x4
	reasonHardware        = 0x8
	reasonSyncBoost       = 0x10
	reasonThermalSoftware = 0x20
	reasonThermalHardware = 0x40
	reasonPowerBrake      = 0x80
	reasonDisplay         = 0x100

	memoryVersion      = uint32(unsafe.Sizeof(memoryV2{})) | 2<<24
	temperatureVersion = uint32(unsafe.Sizeof(temperature{})) | 1<<24
	gpmSupportVersion  = 1
	gpmRequestVersion  = 1

	notAvailable = 1<<64 - 1
)

// The structures of nvml.h that are in use, with its names for their fields.
type (
	utilization struct{ gpu, memory uint32 }       //nolint:unused // the driver writes all
	memoryV1    struct{ total, free, used uint64 } //nolint:unused // likewise
	memoryV2    struct {
		version                     uint32
		total, reserved, free, used uint64
	}
	temperature struct {
		version, sensorType uint32
		temperature         int32
	}
	sample struct {
		timeStamp   uint64
		sampleValue value
	}
	fieldValue struct {
		fieldId, scopeId       uint32
		timestamp, latencyUsec int64
		valueType              uint32
		nvmlReturn             result
		value                  value
	}
	processInfo struct {
		pid                              uint32
		usedGpuMemory                    uint64
		gpuInstanceId, computeInstanceId uint32
	}
	processUtilization struct {
		pid                               uint32
		timeStamp                         uint64 //nolint:unused // the driver writes all
		smUtil, memUtil, encUtil, decUtil uint32 //nolint:unused // likewise
	}
	eventData struct {
		device                           uintptr
		eventType, eventData             uint64
		gpuInstanceId, computeInstanceId uint32
	}
	gpmSupport struct{ version, isSupportedDevice uint32 }
	gpmMetric  struct {
		metricId   uint32
		nvmlReturn result
		value      float64
		metricInfo [3]uintptr
	}
	gpmRequest struct {
		version, numMetrics uint32
		sample1, sample2    uintptr
		metrics             [gpmMetricCount]gpmMetric
	}
)

// A value is a union, whose type is given beside it.
type value [8]byte

func (v value) unsigned(valueType uint32) (uint64, bool) {
	switch valueType {
	case valueUint32:
		return uint64(binary.NativeEndian.Uint32(v[:])), true
	case valueUlong, valueUint64:
		return binary.NativeEndian.Uint64(v[:]), true
	}
	return 0, false
}
