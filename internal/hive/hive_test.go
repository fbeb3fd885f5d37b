package hive

import (
	"strings"
	"testing"
)

func TestFolder(t *testing.T) {
	for value, want := range map[string]string{
		"NY": "NY", "ME/BE": "ME%2FBE", "LT/": "LT%2F", "03/01/2024": "03%2F01%2F2024", "a b": "a b",
		"a%20b": "a%2520b", "a+b": "a+b", "50%": "50%25", "x=y": "x%3Dy", "09:30": "09%3A30",
		"Côte": "Côte", "東京": "東京", "07": "07", "..": "..", "a\x00\n\x7f": "a%00%0A%7F",
		`"#'*?\{}[]^`: "%22%23%27%2A%3F%5C%7B}%5B%5D%5E",
		Null:          "%5F_HIVE_DEFAULT_PARTITION__", "NULL": "%4EULL", "null": "%6Eull", "nulls": "nulls",
	} {
		folder := Folder("a b=c", value, false)
		if folder != "a b%3Dc="+want {
			t.Errorf("%q is spelled %q, want %q", value, folder, want)
		}
		if column, got, null, ok := Parse(folder); column != "a b=c" || got != value || null || !ok {
			t.Errorf("%q reads as %q, %q, %v, %v", folder, column, got, null, ok)
		}
	}
}

func TestNullAndEmptyShareAFolder(t *testing.T) {
	for _, folder := range []string{Folder("k", "ignored", true), Folder("k", "", false)} {
		if column, value, null, ok := Parse(folder); folder != "k="+Null || column != "k" || value != "" || !null || !ok {
			t.Errorf("%q reads as %q, %q, %v, %v", folder, column, value, null, ok)
		}
	}
}

func TestEveryByteComesBack(t *testing.T) {
	for c := range 256 {
		text := string([]byte{byte(c), '4', '1', byte(c)})
		folder := Folder(text, text, false)
		if column, value, _, _ := Parse(folder); column != text || value != text || strings.ContainsAny(folder, "/\x00") {
			t.Errorf("%q is spelled %q, which reads as %q and %q", text, folder, column, value)
		}
	}
}

func TestParseOtherSpellings(t *testing.T) {
	for folder, want := range map[string]string{
		"a%20b=C%C3%B4te": "Côte", "a b=x%2fy": "x/y", "a b=50%": "50%", "a b=%4": "%4", "a b=%zz%+1": "%zz%+1",
		"a b=1+1": "1+1", "a b=x=y": "x=y", "a b=": "", "a b=NULL": "NULL",
	} {
		if column, value, null, ok := Parse(folder); column != "a b" || value != want || null || !ok {
			t.Errorf("%q reads as %q, %q, %v, %v", folder, column, value, null, ok)
		}
	}
	for _, folder := range []string{"", "2024", "=x"} {
		if _, _, _, ok := Parse(folder); ok {
			t.Errorf("%q passes for a partition", folder)
		}
	}
}
