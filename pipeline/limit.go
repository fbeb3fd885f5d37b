package pipeline

import (
	"math/big"
	"regexp"
	"strings"
)

var limitSyntax = regexp.MustCompile(`^(\d{1,18}|\d{1,3}(\.\d+)?%)$`)

// Rows returns how many rows the limit allows out of total. An empty or
// malformed limit allows none.
func (l Limit) Rows(total int64) int64 {
	if !limitSyntax.MatchString(string(l)) {
		return 0
	}
	number, share := strings.CutSuffix(string(l), "%")
	rows, _ := new(big.Rat).SetString(number)
	if share {
		rows.Mul(rows, big.NewRat(total, 100))
	}
	return new(big.Int).Quo(rows.Num(), rows.Denom()).Int64()
}
