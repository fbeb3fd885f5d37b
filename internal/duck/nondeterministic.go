package duck

import "slices"

const useParameters = " differs from run to run: use $run_date, $period_start or $period_end"

// clockWords read the clock without looking like calls.
var clockWords = []string{"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}

// tableFunctions make rows from their arguments alone. All others are refused.
var tableFunctions = []string{"generate_series", "json_each", "json_tree", "range", "repeat", "repeat_row", "unnest"}

// Reading DuckDB's catalogue takes longer than a small run, so these lists are
// written out. A test holds them to the catalogue's unstable functions and the macros that call them.
var (
	clockFunctions = []string{
		"ago", "current_date", "current_localtime", "current_localtimestamp", "get_current_time", "get_current_timestamp",
		"now", "pg_conf_load_time", "pg_postmaster_start_time", "today", "transaction_timestamp",
	}
	randomFunctions = []string{"gen_random_uuid", "random", "reservoir_quantile", "setseed", "uuid", "uuidv4", "uuidv7"}
	stateFunctions  = []string{
		"current_catalog", "current_connection_id", "current_database", "current_query", "current_query_id", "current_schema",
		"current_schemas", "current_setting", "current_transaction_id", "currval", "getenv", "getvariable", "in_search_path",
		"json_serialize_plan", "nextval", "pg_sleep", "sleep_ms", "stats", "txid_current", "vector_type", "version", "write_log",
	}
)

// refusal says why a function may not be called. It is empty if it may.
func refusal(function string, arguments int) string {
	switch {
	case slices.Contains(clockFunctions, function):
		return function + "()" + useParameters
	case function == "age" && arguments == 1:
		return "age() of one value counts from today, so it" + useParameters
	case slices.Contains(randomFunctions, function):
		return function + "() differs from run to run: derive the value from the row and $run_date, as with hash() or md5()"
	case slices.Contains(stateFunctions, function):
		return function + "() depends on more than the input, so a rerun could differ: use the columns and $run_date"
	}
	return ""
}
