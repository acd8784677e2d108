"""The ClickHouse settings that tracegrade runs under, whatever a server's profile says."""

from collections.abc import Mapping

Settings = Mapping[str, str | int]

_LIMITED = ("read", "result", "timeout", "set", "join", "group_by", "sort", "distinct", "transfer")
_EVERYWHERE: Settings = {
    "async_insert": 0,  # we batch, and must know the outcome
    "max_memory_usage": 2 * 2**30,
    "max_query_size": 256 * 2**20,  # long parameters are in the text
    "max_partition_size_to_drop": 0,  # no limit, as a day's spans can pass the usual 50 GB
    "max_table_size_to_drop": 0,
    "output_format_json_quote_64bit_integers": 0,
    "session_timezone": "UTC",
    "use_skip_indexes_on_data_read": 0,  # or a reader is set up for each part, even where an index rules it out
}
_EMBEDDED: Settings = {
    # Its queries are small, and handing their work to other threads or to a compiler costs more than the work.
    "local_filesystem_read_method": "pread",
    "load_marks_asynchronously": 0,
    "compile_aggregate_expressions": 0,
    "compile_expressions": 0,
    "compile_sort_description": 0,
}
_ON_A_SERVER: Settings = {
    # An answer is current and whole, or it is an error.
    "select_sequential_consistency": 1,
    "use_query_cache": 0,
    **{f"{limit}_overflow_mode": "throw" for limit in _LIMITED},
}
_ON_A_CLUSTER: Settings = {
    # An insert returns only once a majority of each shard's replicas has it.
    "distributed_foreground_insert": 1,
    "insert_quorum": "auto",
    # One insert at a time, or a replica cannot tell that it lacks one, and ignores `select_sequential_consistency`.
    "insert_quorum_parallel": 0,
    # The first replica that is fit takes reads and writes, so that a read seldom has to wait.
    "load_balancing": "in_order",
    "prefer_localhost_replica": 0,
    "distributed_insert_skip_read_only_replicas": 1,
    "max_replica_delay_for_distributed_queries": 2,
    "fallback_to_stale_replicas_for_distributed_queries": 0,
    # A query, and a subquery, sees all shards.
    "skip_unavailable_shards": 0,
    "distributed_product_mode": "global",
}

FOR_SOME_CALLS = frozenset(
    {
        *("additional_table_filters", "alter_sync", "compile_expressions", "distributed_foreground_insert"),
        *("format_schema", "format_schema_message_name", "format_schema_source"),
        *("input_format_defaults_for_omitted_fields", "input_format_json_named_tuples_as_objects"),
        "input_format_json_read_objects_as_strings",
        *("input_format_parallel_parsing", "input_format_protobuf_oneof_presence", "input_format_skip_unknown_fields"),
        *("max_block_size", "max_execution_time", "max_memory_usage", "max_result_bytes", "max_result_rows"),
        *("max_threads", "min_insert_block_size_bytes", "min_insert_block_size_rows", "mutations_sync"),
        *("optimize_move_to_prewhere", "optimize_on_insert", "optimize_use_implicit_projections"),
        *("optimize_use_projections", "output_format_json_escape_forward_slashes"),
        *("query_plan_enable_optimizations", "query_plan_merge_filters", "query_plan_optimize_prewhere", "readonly"),
        *("ignore_data_skipping_indices", "use_skip_indexes_if_final_exact_mode"),
    }
)
"""What callers set besides. A server must let these change. A test fails for one that is missing here."""


def usual_settings(*, is_embedded: bool, is_cluster: bool) -> Settings:
    return {**_EVERYWHERE, **(_EMBEDDED if is_embedded else _ON_A_SERVER), **(_ON_A_CLUSTER if is_cluster else {})}
