package duck

import (
	"fmt"
	"maps"
	"regexp"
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

// Mentions returns the names by which the statement may refer to columns. all says that its rows may also
// depend on columns that it does not name, as with DISTINCT *. A star that only hands columns on does not count: see PassesOn.
func (st *Statement) Mentions() (names []string, all bool) {
	var tables, subqueries, alone, aliases []string
	stars, harmless := 0, plainStars(field[node](st.tree, "node"))
	visit(st.tree, func(n node) bool {
		parts := field[[]any](n, "column_names")
		for _, name := range slices.Concat(parts, field[[]any](n, "using_columns"), field[[]any](n, "exclude_list")) {
			names = append(names, fmt.Sprint(name))
		}
		if len(parts) == 1 {
			alone = append(alone, foldASCII(fmt.Sprint(parts[0])))
		}
		class, kind, alias := field[string](n, "class"), field[string](n, "type"), field[string](n, "alias")
		aliases = append(aliases, alias)
		switch {
		case class == "FUNCTION": // born.age() is age(born)
			names, alone = append(names, field[string](n, "schema")), append(alone, foldASCII(field[string](n, "schema")))
		case class == "STAR": // s.* may unpack a struct
			stars, names = stars+1, append(names, field[string](n, "relation_name"))
			for _, item := range field[[]any](n, "replace_list") {
				replaced, _ := item.(node)
				names = append(names, field[string](replaced, "key"))
			}
		case kind == "BASE_TABLE":
			tables = append(tables, foldASCII(field[string](n, "table_name")), foldASCII(alias))
			all = all || hasItems(n, "column_name_alias")
		case kind == "SUBQUERY" && (class == "" && !hasItems(n, "column_name_alias") || field[string](n, "subquery_type") == "EXISTS"):
			subqueries, harmless = append(subqueries, foldASCII(alias)), harmless+plainStars(field[node](field[node](n, "subquery"), "node"))
		}
		for _, entry := range field[[]any](field[node](n, "cte_map"), "map") {
			if cte, _ := entry.(node); !hasItems(field[node](cte, "value"), "aliases") {
				harmless += plainStars(bodyOf(cte))
			}
		}
		all = all || class == "POSITIONAL_REFERENCE" || kind == "PIVOT" || kind == "SHOW_REF" || field[string](n, "ref_type") == "NATURAL"
		return true
	})
	if stars > 0 {
		// Beside a star, a column can clash with an alias, and the second of two called a is a_1.
		for _, name := range names {
			aliases = append(aliases, clashSuffix.ReplaceAllString(name, ""))
		}
		names, tables = append(names, aliases...), append(tables, subqueries...)
	}
	// A table's name alone stands for its whole row.
	return names, all || stars > harmless || slices.ContainsFunc(alone, func(name string) bool {
		return name != "" && slices.Contains(tables, name) || strings.HasPrefix(name, "unnamed_subquery")
	})
}

var clashSuffix = regexp.MustCompile(`([_:]\d+)+$`)

func bodyOf(cte node) node {
	return field[node](field[node](field[node](cte, "value"), "query"), "node")
}

// plainStars counts the stars with which a SELECT hands columns on under their own
// names. It counts none if the query compares those columns, or picks one by its place.
func plainStars(query node) (stars int) {
	if hasItems(query, "group_sets") || field[string](query, "aggregate_handling") != "STANDARD_HANDLING" {
		return 0
	}
	for _, item := range field[[]any](query, "modifiers") {
		modifier, _ := item.(node)
		keys := slices.Clone(field[[]any](modifier, "distinct_on_targets"))
		if field[string](modifier, "type") == "DISTINCT_MODIFIER" && len(keys) == 0 {
			return 0
		}
		for _, item := range field[[]any](modifier, "orders") {
			order, _ := item.(node)
			keys = append(keys, order["expression"])
		}
		for _, item := range keys {
			if key, _ := item.(node); field[string](key, "class") == "CONSTANT" || field[string](field[node](key, "child"), "class") == "CONSTANT" {
				return 0
			}
		}
	}
	for _, item := range field[[]any](query, "select_list") {
		if n, _ := item.(node); field[string](n, "class") == "STAR" && !field[bool](n, "columns") && n["expr"] == nil &&
			field[string](n, "alias") == "" && !hasItems(n, "rename_list") && !hasItems(n, "qualified_exclude_list") {
			stars++
		}
	}
	return stars
}

// PassesOn reports whether plain stars may take a table's columns all the way to the statement's output.
func (st *Statement) PassesOn() bool {
	return passesOn(field[node](st.tree, "node"), map[string]bool{})
}

// passesOn is PassesOn for a query, given the common table expressions that list their columns.
func passesOn(query node, listed map[string]bool) bool {
	listed = maps.Clone(listed)
	for _, entry := range field[[]any](field[node](query, "cte_map"), "map") {
		cte, _ := entry.(node)
		listed[foldASCII(field[string](cte, "key"))] = !passesOn(bodyOf(cte), listed)
	}
	var open func(table node) bool
	open = func(table node) bool {
		switch field[string](table, "type") {
		case "BASE_TABLE":
			return field[string](table, "schema_name") != "" || !listed[foldASCII(field[string](table, "table_name"))]
		case "SUBQUERY":
			return passesOn(field[node](field[node](table, "subquery"), "node"), listed)
		case "JOIN":
			return open(field[node](table, "left")) || open(field[node](table, "right"))
		}
		return true
	}
	return plainStars(query) > 0 && open(field[node](query, "from_table"))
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
		empty[foldASCII(field[string](cte, "key"))] = st.emptyQuery(bodyOf(cte), empty)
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
