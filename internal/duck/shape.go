package duck

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// This file tells what a statement does from its parse tree alone, for tables whose columns are not known.

// visit calls f for each object in a part of the tree, and goes into those for which it returns true.
func visit(part any, f func(node) bool) {
	switch part := part.(type) {
	case []any:
		for _, item := range part {
			visit(item, f)
		}
	case node:
		if f(part) {
			for _, child := range part {
				visit(child, f)
			}
		}
	}
}

// Mentions returns the names by which the statement may refer to columns.
// all says that it may also use columns without naming them, as * does.
func (st *Statement) Mentions() (names []string, all bool) {
	var tables, alone []string
	visit(st.tree, func(n node) bool {
		parts := field[[]any](n, "column_names")
		for _, name := range slices.Concat(parts, field[[]any](n, "using_columns")) {
			names = append(names, fmt.Sprint(name))
		}
		if len(parts) == 1 {
			alone = append(alone, foldASCII(fmt.Sprint(parts[0])))
		}
		class, kind := field[string](n, "class"), field[string](n, "type")
		if class == "FUNCTION" { // born.age() is age(born)
			names = append(names, field[string](n, "schema"))
		}
		if kind == "BASE_TABLE" {
			tables = append(tables, foldASCII(field[string](n, "table_name")), foldASCII(field[string](n, "alias")))
			all = all || hasItems(n, "column_name_alias")
		}
		all = all || class == "STAR" || class == "POSITIONAL_REFERENCE" || kind == "PIVOT" || kind == "SHOW_REF" ||
			field[string](n, "ref_type") == "NATURAL"
		return true
	})
	// A table's name alone stands for its whole row.
	return names, all || slices.ContainsFunc(alone, func(name string) bool { return slices.Contains(tables, name) })
}

// KeepsEmpty reports whether the statement is sure to give no rows when a table has none.
func (st *Statement) KeepsEmpty(table string) bool {
	return st.emptyQuery(field[node](st.tree, "node"), map[string]bool{foldASCII(table): true})
}

// emptyQuery reports whether a query gives no rows, given the tables that are empty.
func (st *Statement) emptyQuery(query node, empty map[string]bool) bool {
	empty = maps.Clone(empty)
	for _, entry := range field[[]any](field[node](query, "cte_map"), "map") {
		cte, _ := entry.(node)
		name, body := foldASCII(field[string](cte, "key")), field[node](field[node](field[node](cte, "value"), "query"), "node")
		empty[name] = st.emptyQuery(body, empty)
	}
	switch field[string](query, "type") {
	case "SELECT_NODE":
		return st.emptyTable(field[node](query, "from_table"), empty) && !st.makesTotal(query)
	case "SET_OPERATION_NODE":
		sides := field[[]any](query, "children")
		if len(sides) == 0 {
			sides = []any{query["left"], query["right"]}
		}
		if !strings.HasPrefix(field[string](query, "setop_type"), "UNION") {
			sides = sides[:1]
		}
		return !slices.ContainsFunc(sides, func(side any) bool {
			n, _ := side.(node)
			return !st.emptyQuery(n, empty)
		})
	}
	return false
}

func (st *Statement) emptyTable(table node, empty map[string]bool) bool {
	switch field[string](table, "type") {
	case "BASE_TABLE":
		return empty[foldASCII(field[string](table, "table_name"))]
	case "SUBQUERY":
		return st.emptyQuery(field[node](field[node](table, "subquery"), "node"), empty)
	case "PIVOT":
		return st.emptyTable(field[node](table, "source"), empty) && (!hasItems(table, "aggregates") || hasItems(table, "groups"))
	case "JOIN":
		left, right := st.emptyTable(field[node](table, "left"), empty), st.emptyTable(field[node](table, "right"), empty)
		switch kind := field[string](table, "join_type"); {
		case field[string](table, "ref_type") == "POSITIONAL":
		case kind == "INNER", kind == "SEMI":
			return left || right
		case kind == "LEFT", kind == "ANTI":
			return left
		case kind == "RIGHT":
			return right
		}
		return left && right
	}
	return false
}

// makesTotal reports whether a SELECT may aggregate without a group, which gives a row even from none.
func (st *Statement) makesTotal(query node) bool {
	if sets := field[[]any](query, "group_sets"); len(sets) > 0 {
		return slices.ContainsFunc(sets, func(set any) bool {
			keys, _ := set.([]any)
			return len(keys) == 0
		})
	}
	items := field[[]any](query, "select_list")
	if field[string](query, "aggregate_handling") == "FORCE_AGGREGATES" { // GROUP BY ALL
		return !slices.ContainsFunc(items, func(item any) bool {
			aggregate, column := st.inspect(item)
			return column && !aggregate
		})
	}
	aggregate, _ := st.inspect([]any{items, query["qualify"], query["modifiers"]})
	return aggregate || query["having"] != nil
}

// inspect reports whether expressions, apart from their subqueries, call an aggregate and name a column.
func (st *Statement) inspect(expressions any) (aggregate, column bool) {
	visit(expressions, func(n node) bool {
		class := field[string](n, "class")
		column = column || class == "COLUMN_REF"
		aggregate = aggregate || class == "FUNCTION" && st.isAggregate(n)
		return field[string](n, "type") != "SELECT_NODE"
	})
	return aggregate, column
}

// isAggregate has DuckDB try the call where it allows no aggregate, which also sees through macros.
func (st *Statement) isAggregate(call node) bool {
	if field[bool](call, "is_operator") {
		return false
	}
	arguments := strings.Join(slices.Repeat([]string{"NULL"}, len(field[[]any](call, "children"))), ", ")
	err := st.session.exec("EXPLAIN SELECT 1 WHERE " + Identifier(field[string](call, "function_name")) + "(" + arguments + ") IS NULL")
	return err != nil && strings.Contains(err.Error(), "cannot contain aggregates")
}
