package cupti

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/capture"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/cuptitest"
)

// constants maps CUPTI's names, less "CUPTI_", to ours, by the version that has them.
var constants = map[cuptiabi.Version]map[string]any{
	cuptiabi.V12_0: {
		"ACTIVITY_KIND_KERNEL":                          KindSerialKernel,
		"ACTIVITY_FLAG_FLUSH_FORCED":                    cuptiabi.FlushForced,
		"API_EXIT":                                      siteExit,
		"DRIVER_TRACE_CBID_cuInit":                      capture.AnchorAPI,
		"RUNTIME_TRACE_CBID_cudaDriverGetVersion_v3020": capture.AnchorAPI,
		"CBID_SYNCHRONIZE_CONTEXT_SYNCHRONIZED":         contextSynchronized,
		"ACTIVITY_LAUNCH_TYPE_COOPERATIVE_MULTI_DEVICE": launchCooperativeMultiDevice,

		"ERROR_INVALID_PARAMETER":                    ResultInvalidParameter,
		"ERROR_API_NOT_IMPLEMENTED":                  ResultNotImplemented,
		"ERROR_NOT_COMPATIBLE":                       ResultNotCompatible,
		"ERROR_NOT_INITIALIZED":                      ResultNotInitialized,
		"ERROR_QUEUE_EMPTY":                          ResultQueueEmpty,
		"ERROR_INVALID_KIND":                         ResultInvalidKind,
		"ERROR_HARDWARE_BUSY":                        ResultHardwareBusy,
		"ERROR_NOT_SUPPORTED":                        ResultNotSupported,
		"ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED":     ResultVirtualizedDevice,
		"ERROR_INSUFFICIENT_PRIVILEGES":              ResultInsufficientPrivileges,
		"ERROR_LEGACY_PROFILER_NOT_SUPPORTED":        ResultLegacyProfiler,
		"ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED":   ResultMultipleSubscribers,
		"ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED": ResultConfidentialComputing,
		"ERROR_UNKNOWN":                              ResultUnknown,

		"EXTERNAL_CORRELATION_KIND_CUSTOM0": ExternalCustom0,
		"EXTERNAL_CORRELATION_KIND_CUSTOM1": ExternalCustom1,
		"EXTERNAL_CORRELATION_KIND_CUSTOM2": ExternalScope,

		"CB_DOMAIN_DRIVER_API":  DomainDriverAPI,
		"CB_DOMAIN_RUNTIME_API": DomainRuntimeAPI,
		"CB_DOMAIN_RESOURCE":    DomainResource,
		"CB_DOMAIN_SYNCHRONIZE": DomainSynchronize,
		"CB_DOMAIN_NVTX":        DomainNVTX,

		"CBID_RESOURCE_CONTEXT_CREATED":            ResourceContextCreated,
		"CBID_RESOURCE_CONTEXT_DESTROY_STARTING":   ResourceContextDestroying,
		"CBID_RESOURCE_STREAM_CREATED":             ResourceStreamCreated,
		"CBID_RESOURCE_STREAM_DESTROY_STARTING":    ResourceStreamDestroying,
		"CBID_RESOURCE_CU_INIT_FINISHED":           ResourceInitFinished,
		"CBID_RESOURCE_MODULE_LOADED":              ResourceModuleLoaded,
		"CBID_RESOURCE_MODULE_UNLOAD_STARTING":     ResourceModuleUnloading,
		"CBID_RESOURCE_GRAPH_CREATED":              ResourceGraphCreated,
		"CBID_RESOURCE_GRAPH_DESTROY_STARTING":     ResourceGraphDestroying,
		"CBID_RESOURCE_GRAPH_CLONED":               ResourceGraphCloned,
		"CBID_RESOURCE_GRAPHNODE_CREATED":          ResourceGraphNodeCreated,
		"CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING": ResourceGraphNodeDestroying,
		"CBID_RESOURCE_GRAPHEXEC_CREATED":          ResourceGraphExecCreated,
		"CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING": ResourceGraphExecDestroying,

		"ACTIVITY_ATTR_DEVICE_BUFFER_SIZE":               AttributeDeviceBufferSize,
		"ACTIVITY_ATTR_DEVICE_BUFFER_SIZE_CDP":           AttributeDeviceBufferSizeCDP,
		"ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT":         AttributeDeviceBufferPoolLimit,
		"ACTIVITY_ATTR_DEVICE_BUFFER_PRE_ALLOCATE_VALUE": AttributeDeviceBufferPreallocate,
		"ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED":  AttributeHostPinnedBuffers,

		"ACTIVITY_MEMCPY_KIND_HTOD": CopyHtoD,
		"ACTIVITY_MEMCPY_KIND_DTOH": CopyDtoH,
		"ACTIVITY_MEMCPY_KIND_HTOA": CopyHtoA,
		"ACTIVITY_MEMCPY_KIND_ATOH": CopyAtoH,
		"ACTIVITY_MEMCPY_KIND_ATOA": CopyAtoA,
		"ACTIVITY_MEMCPY_KIND_ATOD": CopyAtoD,
		"ACTIVITY_MEMCPY_KIND_DTOA": CopyDtoA,
		"ACTIVITY_MEMCPY_KIND_DTOD": CopyDtoD,
		"ACTIVITY_MEMCPY_KIND_HTOH": CopyHtoH,
		"ACTIVITY_MEMCPY_KIND_PTOP": CopyPtoP,

		"ACTIVITY_MEMORY_KIND_PAGEABLE":                 MemoryPageable,
		"ACTIVITY_MEMORY_KIND_PINNED":                   MemoryPinned,
		"ACTIVITY_MEMORY_KIND_DEVICE":                   MemoryDevice,
		"ACTIVITY_MEMORY_KIND_ARRAY":                    MemoryArray,
		"ACTIVITY_MEMORY_KIND_MANAGED":                  MemoryManaged,
		"ACTIVITY_MEMORY_KIND_DEVICE_STATIC":            MemoryDeviceStatic,
		"ACTIVITY_MEMORY_KIND_MANAGED_STATIC":           MemoryManagedStatic,
		"ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION":     MemoryAllocated,
		"ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE":        MemoryReleased,
		"ACTIVITY_MEMORY_POOL_OPERATION_TYPE_CREATED":   PoolCreated,
		"ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED": PoolDestroyed,
		"ACTIVITY_MEMORY_POOL_OPERATION_TYPE_TRIMMED":   PoolTrimmed,

		"ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE":   SyncEvent,
		"ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT":   SyncStreamWaitEvent,
		"ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE":  SyncStream,
		"ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE": SyncContext,
		"ACTIVITY_STREAM_CREATE_FLAG_DEFAULT":               StreamDefault,
		"ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING":          StreamNonBlocking,
		"ACTIVITY_STREAM_CREATE_FLAG_NULL":                  StreamNull,
		"ACTIVITY_OBJECT_PROCESS":                           ObjectProcess,
		"ACTIVITY_OBJECT_THREAD":                            ObjectThread,
		"ACTIVITY_OBJECT_DEVICE":                            ObjectDevice,
		"ACTIVITY_OBJECT_CONTEXT":                           ObjectContext,
		"ACTIVITY_OBJECT_STREAM":                            ObjectStream,
		"ACTIVITY_FLAG_MARKER_INSTANTANEOUS":                MarkerInstant,
		"ACTIVITY_FLAG_MARKER_START":                        MarkerStart,
		"ACTIVITY_FLAG_MARKER_END":                          MarkerEnd,
		"ACTIVITY_OVERHEAD_DRIVER_COMPILER":                 OverheadCompiler,
		"ACTIVITY_OVERHEAD_CUPTI_BUFFER_FLUSH":              OverheadBufferFlush,
		"ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION":           OverheadInstrumentation,
		"ACTIVITY_OVERHEAD_CUPTI_RESOURCE":                  OverheadResource,
	},
	cuptiabi.V12_2: {
		"CB_DOMAIN_STATE":        DomainState,
		"CBID_STATE_FATAL_ERROR": SeverityFatal,
		"CBID_STATE_ERROR":       SeverityError,
		"CBID_STATE_WARNING":     SeverityWarning,
	},
	cuptiabi.V12_4: {"ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER": AttributePerThreadBuffers},
	cuptiabi.V13_1: {
		"ERROR_CMP_DEVICE_NOT_SUPPORTED": ResultMiningDevice,
		"ERROR_MIG_DEVICE_NOT_SUPPORTED": ResultMIGDevice,
		"ERROR_SLI_DEVICE_NOT_SUPPORTED": ResultSLIDevice,
		"ERROR_WSL_DEVICE_NOT_SUPPORTED": ResultWSLDevice,
	},
	130200: {"ERROR_HES_TRACE_NOT_SUPPORTED_ON_MPS": ResultHardwareTraceUnderMPS},
	cuptiabi.V12_9: {
		"ACTIVITY_ATTR_DEVICE_BUFFER_SIZE_DEVICE_GRAPHS":     AttributeDeviceGraphBufferSize,
		"ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING": OverheadModuleLoading,
		"ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING":            OverheadFunctionLoading,
		"ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL":              OverheadCommandBufferFull,
		"ACTIVITY_OVERHEAD_ACTIVITY_BUFFER_REQUEST":          OverheadBufferRequest,
	},
}

func TestLayoutOfConstants(t *testing.T) {
	abi := cuptitest.ReadFile(t, "../../internal/gpu/capture/cupti_abi.h")
	eachRelease(t, func(t *testing.T, r release) {
		var body strings.Builder
		for since, names := range constants {
			for name, ours := range names {
				if r.Version >= since {
					fmt.Fprintf(&body, "SAME(CUPTI_%s, %d);\n", name, ours)
				}
			}
		}
		constant := regexp.MustCompile(`\bABI_((?:ERROR|CB|ACTIVITY|EXTERNAL)_\w+)`)
		for _, name := range constant.FindAllStringSubmatch(abi, -1) {
			if r.Version >= cuptiabi.V12_4 || !strings.Contains(name[1], "PER_THREAD") {
				fmt.Fprintf(&body, "SAME(%s, CUPTI_%s);\n", name[0], name[1])
			}
		}
		for name, field := range map[string][2]string{
			"KERNEL_NAME":          {"CONCURRENT_KERNEL", "name"},
			"KERNEL_POLICY":        {"KERNEL", "pAccessPolicyWindow"},
			"DEVICE_NAME":          {"DEVICE", "name"},
			"NAME_NAME":            {"NAME", "name"},
			"MARKER_NAME":          {"MARKER", "name"},
			"MARKER_DOMAIN":        {"MARKER", "domain"},
			"MEMORY_NAME":          {"MEMORY2", "name"},
			"API_ID":               {"DRIVER", "cbid"},
			"API_START":            {"DRIVER", "start"},
			"API_CORRELATION":      {"DRIVER", "correlationId"},
			"EXTERNAL_CORRELATION": {"EXTERNAL_CORRELATION", "correlationId"},
		} {
			fmt.Fprintf(&body, "SAME(ABI_OFFSET_%s, offsetof(%s, %s));\n", name, r.structOf(field[0]), field[1])
		}
		fmt.Fprintf(&body, "SAME(OTELGPU_CUPTI_12_6, %d);\n", cuptiabi.V12_6)
		if r.Version >= cuptiabi.V12_6 {
			fmt.Fprintf(&body, "SAME(ABI_OFFSET_MEMORY_SOURCE, offsetof(%s, source));\n", r.structOf("MEMORY2"))
		}
		fmt.Fprintf(&body, "SAME(%d, offsetof(CUaccessPolicyWindow, num_bytes));\n", policyBytes)
		fmt.Fprintf(&body, "SAME(%d, offsetof(CUaccessPolicyWindow, hitRatio));\n", policyHitRatio)
		r.run(t, body.String()+`
			SAME(ABI_SIZE_POLICY, sizeof(CUaccessPolicyWindow));
			SAME(1, CUPTI_DRIVER_TRACE_CBID_SIZE < ABI_MAX_API_ID && CUPTI_RUNTIME_TRACE_CBID_SIZE < ABI_MAX_API_ID);
			SAME(1, OTELGPU_CUPTI_12_0 <= CUPTI_API_VERSION && CUPTI_API_VERSION < OTELGPU_CUPTI_14_0);`)
	})
}

func TestLayoutOfCallbackData(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		var body strings.Builder
		overlays := map[string]any{
			"CUpti_CallbackData.":       cCallbackData{},
			"CUpti_ResourceData.":       cResourceData{},
			"CUpti_ModuleResourceData.": cModuleResourceData{},
			"CUpti_GraphData.":          cGraphData{},
			"CUpti_SynchronizeData.":    cSynchronizeData{},
			"CUpti_NvtxData.":           cNvtxData{},
			"nvtxEventAttributes_t.":    cEventAttributes{},
		}
		if r.Version >= cuptiabi.V12_2 {
			overlays["CUpti_StateData.notification."] = cStateData{}
		}
		for name, overlay := range overlays {
			cType, prefix, _ := strings.Cut(name, ".")
			for field := range reflect.TypeOf(overlay).Fields() {
				if field.Name != "_" {
					fmt.Fprintf(&body, "SAME(offsetof(%s, %s), %d); SAME(sizeof(((%[1]s *)0)->%[2]s), %[4]d);\n",
						cType, prefix+field.Name, field.Offset, field.Type.Size())
				}
			}
		}
		for function, subject := range map[string]string{
			"nvtxMarkA":                 "message",
			"nvtxRangeStartW":           "message",
			"nvtxRangePushEx":           "eventAttrib",
			"nvtxRangeEnd":              "id",
			"nvtxDomainCreateA":         "name",
			"nvtxDomainMarkEx":          "core",
			"nvtxDomainRangeStartEx":    "core",
			"nvtxDomainRangePushEx":     "core",
			"nvtxDomainRangeEnd":        "core",
			"nvtxDomainRegisterStringA": "string",
			"nvtxNameOsThreadA":         "name",
		} {
			index, known := nvtxSubject[regexp.MustCompile(`(A|W|Ex)$`).ReplaceAllString(function, "")]
			fmt.Fprintf(&body, "SAME(offsetof(%s_params, %s), 8 * %d); SAME(%d, 1);\n",
				function, subject, index, flag(known))
		}
		fmt.Fprintf(&body, "SAME(NVTX_MESSAGE_TYPE_ASCII, %d); SAME(NVTX_MESSAGE_TYPE_UNICODE, %d);",
			messageASCII, messageWide)
		r.run(t, body.String())
	})
}

func TestLayoutOfNVTXInjection(t *testing.T) {
	abi := cuptitest.ReadFile(t, "../../inject/src/nvtx_abi.h")
	eachRelease(t, func(t *testing.T, r release) {
		var body strings.Builder
		for _, name := range regexp.MustCompile(`\bABI_(NVTX\w+) =`).FindAllStringSubmatch(abi, -1) {
			fmt.Fprintf(&body, "SAME(ABI_%s, %[1]s);\n", name[1])
		}
		r.run(t, body.String()+`
			SAME(offsetof(struct abi_nvtx_callbacks, GetModuleFunctionTable),
				offsetof(NvtxExportTableCallbacks, GetModuleFunctionTable));
			SAME(offsetof(struct abi_nvtx_attributes, size), offsetof(nvtxEventAttributes_t, size));
			SAME(offsetof(struct abi_nvtx_attributes, messageType),
				offsetof(nvtxEventAttributes_t, messageType));
			SAME(offsetof(struct abi_nvtx_attributes, message), offsetof(nvtxEventAttributes_t, message));
			SAME(offsetof(struct abi_nvtx_extension, moduleId), offsetof(nvtxExtModuleInfo_t, moduleId));
			SAME(offsetof(struct abi_nvtx_extension, segmentsCount),
				offsetof(nvtxExtModuleInfo_t, segmentsCount));
			SAME(offsetof(struct abi_nvtx_extension, segments), offsetof(nvtxExtModuleInfo_t, segments));
			SAME(offsetof(struct abi_nvtx_segment, slotCount), offsetof(nvtxExtModuleSegment_t, slotCount));
			SAME(offsetof(struct abi_nvtx_segment, functionSlots),
				offsetof(nvtxExtModuleSegment_t, functionSlots));
			SAME(offsetof(struct abi_nvtx_attributes, payloadType), offsetof(nvtxEventAttributes_t, payloadType));
			SAME(offsetof(struct abi_nvtx_attributes, reserved0), offsetof(nvtxEventAttributes_t, reserved0));
			SAME(offsetof(struct abi_nvtx_attributes, payload), offsetof(nvtxEventAttributes_t, payload));
			SAME(offsetof(struct abi_nvtx_payload, size), offsetof(nvtxPayloadData_t, size));
			SAME(offsetof(struct abi_nvtx_payload, payload), offsetof(nvtxPayloadData_t, payload));
			SAME(offsetof(struct abi_nvtx_schema, entries), offsetof(nvtxPayloadSchemaAttr_t, entries));
			SAME(offsetof(struct abi_nvtx_schema, schemaId), offsetof(nvtxPayloadSchemaAttr_t, schemaId));
			SAME(offsetof(struct abi_nvtx_schema_entry, name), offsetof(nvtxPayloadSchemaEntry_t, name));
			SAME(offsetof(struct abi_nvtx_schema_entry, offset), offsetof(nvtxPayloadSchemaEntry_t, offset));
			SAME(sizeof(struct abi_nvtx_schema_entry), sizeof(nvtxPayloadSchemaEntry_t));
			SAME(sizeof(struct abi_nvtx_attributes), sizeof(nvtxEventAttributes_t));`)
	})
}
