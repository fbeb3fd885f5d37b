package release

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/activities"
	"github.com/idemdata/idem/workflows"
)

const module = "github.com/idemdata/idem"

var publicPackages = []string{
	module + "/activities", module + "/pipeline", module + "/starter", module + "/worker", module + "/workflows", module,
}

// Struct tags are part of the listing, so it also holds the keys of the pipeline
// file and the JSON fields of the workflows' inputs and results.
func TestGoAPI(t *testing.T) {
	packages := importPackages(t)

	// A type goes by its first public name, so that it may move behind an alias.
	api := apiListing{names: map[types.Type]string{}}
	eachExported(packages, func(name string, object types.Object) {
		if _, isType := object.(*types.TypeName); isType && api.names[types.Unalias(object.Type())] == "" {
			api.names[types.Unalias(object.Type())] = name
		}
	})
	eachExported(packages, api.declare)
	api.mustKeep(t, "api.txt")
}

// importPackages reads the public packages' types from the compiler's output, which building this test has cached.
func importPackages(t *testing.T) (packages []*types.Package) {
	list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-export", "-f", "{{.Export}}"}, publicPackages...)...)
	list.Stderr = t.Output()
	output, err := list.Output()
	check(t, err)
	files := strings.Split(string(output), "\n")
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(files[slices.Index(publicPackages, path)])
	})
	for _, path := range publicPackages {
		p, err := compiled.Import(path)
		check(t, err)
		packages = append(packages, p)
	}
	return packages
}

func eachExported(packages []*types.Package, visit func(name string, object types.Object)) {
	for _, p := range packages {
		for _, name := range p.Scope().Names() {
			if token.IsExported(name) {
				visit(p.Name()+"."+name, p.Scope().Lookup(name))
			}
		}
	}
}

type apiListing struct {
	listing
	names map[types.Type]string
}

func (a *apiListing) declare(name string, object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		a.add(name, "const "+a.spell(object.Type())+" = "+object.Val().ExactString())
	case *types.Var:
		a.add(name, "var "+a.spell(object.Type()))
	case *types.Func:
		a.add(name, a.spell(object.Type()))
	case *types.TypeName:
		if first := a.spell(object.Type()); first != name {
			a.add(name, "type = "+first)
		} else {
			a.declareType(name, types.Unalias(object.Type()))
		}
	}
}

func (a *apiListing) declareType(name string, t types.Type) {
	if fields, isStruct := t.Underlying().(*types.Struct); isStruct {
		a.add(name, "type struct")
		for i := range fields.NumFields() {
			if field := fields.Field(i); field.Exported() {
				a.add(name+"."+field.Name(), strings.TrimSpace("field "+a.spell(field.Type())+" "+fields.Tag(i)))
			}
		}
	} else {
		// An interface is one line, because a new method breaks the types that implement it.
		a.add(name, "type "+a.spell(t.Underlying()))
	}
	if types.Comparable(t) {
		a.add(name, "comparable")
	}
	for receiver, of := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				a.add(name+"."+method.Obj().Name(), receiver+" method "+a.spell(method.Type()))
			}
		}
	}
}

// spell writes a type without what callers cannot depend on: aliases, and the names of parameters.
func (a *apiListing) spell(t types.Type) string {
	t = types.Unalias(t)
	if name, public := a.names[t]; public {
		return name
	}
	switch t := t.(type) {
	case *types.Pointer:
		return "*" + a.spell(t.Elem())
	case *types.Slice:
		return "[]" + a.spell(t.Elem())
	case *types.Map:
		return "map[" + a.spell(t.Key()) + "]" + a.spell(t.Elem())
	case *types.Signature:
		return strings.TrimSuffix("func"+a.spellTuple(t.Params(), t.Variadic())+" "+a.spellTuple(t.Results(), false), " ()")
	}
	return types.TypeString(t, nil)
}

func (a *apiListing) spellTuple(tuple *types.Tuple, variadic bool) string {
	var spelt []string
	for v := range tuple.Variables() {
		spelt = append(spelt, a.spell(v.Type()))
	}
	if last := len(spelt) - 1; variadic {
		spelt[last] = "..." + strings.TrimPrefix(spelt[last], "[]")
	}
	return "(" + strings.Join(spelt, ", ") + ")"
}

// Histories, Schedules and callers in other languages know workflows and activities by name.
func TestTemporalNames(t *testing.T) {
	set, err := activities.New(activities.Options{})
	check(t, err)
	var r registry
	workflows.Register(&r)
	set.Register(&r)
	r.mustKeep(t, "temporal.txt")
}

// registry lists what is registered with it.
type registry struct {
	worker.Registry
	listing
}

func (r *registry) RegisterWorkflowWithOptions(_ any, o workflow.RegisterOptions) {
	r.add(o.Name, "workflow")
}

func (r *registry) RegisterActivityWithOptions(_ any, o activity.RegisterOptions) {
	r.add(o.Name, "activity")
}
