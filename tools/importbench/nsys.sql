-- A made-up export of Nsight Systems. Each kernel has a launch and an operator's range, and a step has 1,000 kernels.
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO StringIds VALUES (0, 'cudaLaunchKernel_v7000');
INSERT INTO StringIds SELECT i, 'sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize' || i FROM n LIMIT 50;

CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, streamId, correlationId, globalPid, mangledName,
    registersPerThread, gridX, gridY, gridZ, blockX, blockY, blockZ, staticSharedMemory, dynamicSharedMemory,
    graphNodeId, graphId);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL
SELECT time + 6000, time + 13000, 0, 7, i, 4100 << 24, 1 + i % 50, 32, 132, 1, 1, 256, 1, 1, 0, 1024, NULL, NULL FROM n;

CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, eventClass, globalTid, correlationId, nameId, returnValue);
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME SELECT time + 2000, time + 5000, 0, (4100 << 24) + 4100, i, 0, 0 FROM n;

CREATE TABLE NVTX_EVENTS (start, end, eventType, text, globalTid, textId, domainId, jsonText, binaryData);
INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid)
SELECT time + 1000, time + 6000, 59, 'aten::addmm, seq = ' || i || ', op_id = ' || i, (4100 << 24) + 4100 FROM n;
INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid)
SELECT time, time + 9999000, 59, 'step ' || (i / 1000), (4100 << 24) + 4100 FROM n WHERE i % 1000 = 1;
