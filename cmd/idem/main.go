// Command idem runs dated data pipelines that are safe to run again.
package main

import "github.com/idemdata/idem"

func main() { idem.Main(idem.Options{}) }
