-- A made-up rocpd database. Each kernel has a launch, and a step has 1,000 kernels.
CREATE TABLE rocpd_string_0 (id INTEGER PRIMARY KEY, string TEXT);
INSERT INTO rocpd_string_0 VALUES
    (1, 'HIP_RUNTIME_API_EXT'), (2, 'hipLaunchKernel'), (3, 'MARKER_CORE_RANGE_API'), (4, 'roctxThreadRangeA');

CREATE TABLE rocpd_info_kernel_symbol_0 (id INTEGER PRIMARY KEY, display_name);
INSERT INTO rocpd_info_kernel_symbol_0 SELECT i, 'Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT' || i FROM n LIMIT 50;

CREATE TABLE rocpd_event_0 (id INTEGER PRIMARY KEY, guid DEFAULT '00000000-0000-7000-8000-000000000000', category_id,
    stack_id, extdata DEFAULT '{}');
INSERT INTO rocpd_event_0 (id, category_id, stack_id) SELECT i, 1, i FROM n;
INSERT INTO rocpd_event_0 (id, stack_id) SELECT (1 << 32) + i, i FROM n;
INSERT INTO rocpd_event_0 (id, category_id, extdata)
SELECT (2 << 32) + i, 3, '{"message": "step ' || (i / 1000) || '"}' FROM n WHERE i % 1000 = 1;

CREATE TABLE rocpd_region_0 (guid DEFAULT '00000000-0000-7000-8000-000000000000', pid DEFAULT 4100, tid DEFAULT 4100,
    start, end, name_id, event_id);
INSERT INTO rocpd_region_0 (start, end, name_id, event_id) SELECT time + 2000, time + 5000, 2, i FROM n;
INSERT INTO rocpd_region_0 (start, end, name_id, event_id)
SELECT time, time + 9999000, 4, (2 << 32) + i FROM n WHERE i % 1000 = 1;

CREATE TABLE rocpd_kernel_dispatch_0 (guid DEFAULT '00000000-0000-7000-8000-000000000000', pid DEFAULT 4100,
    tid DEFAULT 4100, agent_id DEFAULT 2, queue_id DEFAULT 1, kernel_id, start, end, group_segment_size DEFAULT 1024,
    workgroup_size_x DEFAULT 256, workgroup_size_y DEFAULT 1, workgroup_size_z DEFAULT 1, grid_size_x DEFAULT 65536,
    grid_size_y DEFAULT 1, grid_size_z DEFAULT 1, region_name_id, event_id);
INSERT INTO rocpd_kernel_dispatch_0 (kernel_id, start, end, event_id)
SELECT 1 + i % 50, time + 6000, time + 13000, (1 << 32) + i FROM n;
