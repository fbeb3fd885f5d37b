package duck

/*
#include <stdlib.h>

void idemDuckResolve(void *, char *, void *);
void idemDuckBind(void *);
void idemDuckInit(void *);
void idemDuckFill(void *, void *);
void idemDuckForget(void *);
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime/cgo"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/idemdata/idem/internal/batch"
)

// The table functions behind tables. There are two, so that a plan shows which scans are of lookups.
const (
	mainFunction   = "idem_scan"
	lookupFunction = "idem_lookup"
)

// The planner is told these sizes, not the true ones, which nobody knows yet.
// They make it stream the main table past the lookups.
const (
	mainRows   = 10_000_000
	lookupRows = 1_000
)

func (in *instance) registerCallbacks() error {
	in.self = newHandle(in)
	var conn capi.Connection
	if capi.Connect(in.db, &conn) != capi.StateSuccess {
		return errors.New("connecting to DuckDB failed")
	}
	defer capi.Disconnect(&conn)
	text := capi.CreateLogicalType(capi.TypeVarchar)
	defer capi.DestroyLogicalType(&text)
	for _, name := range []string{mainFunction, lookupFunction} {
		f := capi.CreateTableFunction()
		capi.TableFunctionSetName(f, name)
		capi.TableFunctionAddParameter(f, text)
		capi.TableFunctionSetExtraInfo(f, in.self, nil)
		capi.TableFunctionSupportsProjectionPushdown(f, true)
		capi.TableFunctionSetBind(f, C.idemDuckBind)
		capi.TableFunctionSetInit(f, C.idemDuckInit)
		capi.TableFunctionSetFunction(f, C.idemDuckFill)
		state := capi.RegisterTableFunction(conn, f)
		capi.DestroyTableFunction(&f)
		if state != capi.StateSuccess {
			return fmt.Errorf("registering %s with DuckDB failed", name)
		}
	}
	capi.AddReplacementScan(in.db, C.idemDuckResolve, in.self, nil)
	return nil
}

// newHandle returns a C pointer that stands for v, until idemDuckForget.
func newHandle[T any](v *T) unsafe.Pointer {
	cell := C.malloc(C.size_t(unsafe.Sizeof(cgo.Handle(0))))
	*(*cgo.Handle)(cell) = cgo.NewHandle(v)
	return cell
}

func handleValue[T any](cell unsafe.Pointer) *T { return (*cgo.Handle)(cell).Value().(*T) }

//export idemDuckForget
func idemDuckForget(cell unsafe.Pointer) {
	(*cgo.Handle)(cell).Delete()
	C.free(cell)
}

//export idemDuckResolve
func idemDuckResolve(pointer unsafe.Pointer, name *C.char, self unsafe.Pointer) {
	t := handleValue[instance](self).session.table(C.GoString(name))
	if t == nil {
		return
	}
	info, function := capi.ReplacementScanInfo{Ptr: pointer}, mainFunction
	if t.Lookup {
		function = lookupFunction
	}
	argument := capi.CreateVarchar(t.Name)
	defer capi.DestroyValue(&argument)
	capi.ReplacementScanSetFunctionName(info, function)
	capi.ReplacementScanAddParameter(info, argument)
}

//export idemDuckBind
func idemDuckBind(pointer unsafe.Pointer) {
	info := capi.BindInfo{Ptr: pointer}
	s := handleValue[instance](capi.BindGetExtraInfo(info)).session
	ok := s.callback(func() error {
		argument := capi.BindGetParameter(info, 0)
		defer capi.DestroyValue(&argument)
		t := s.table(capi.GetVarchar(argument))
		if err := t.describe(); err != nil {
			return err
		}
		for i, name := range t.names {
			logical := logicalType(t.schema.Field(i).Type)
			capi.BindAddResultColumn(info, name, logical)
			capi.DestroyLogicalType(&logical)
		}
		rows := capi.IdxT(mainRows)
		if t.Lookup {
			rows = lookupRows
		}
		capi.BindSetCardinality(info, rows, false)
		capi.BindSetBindData(info, newHandle(t), C.idemDuckForget)
		return nil
	})
	if !ok {
		capi.BindSetError(info, "the table could not be opened")
	}
}

//export idemDuckInit
func idemDuckInit(pointer unsafe.Pointer) {
	info := capi.InitInfo{Ptr: pointer}
	s := handleValue[instance](capi.InitGetExtraInfo(info)).session
	sc := &scan{table: handleValue[table](capi.InitGetBindData(info))}
	for i := range capi.InitGetColumnCount(info) {
		sc.columns = append(sc.columns, int(capi.InitGetColumnIndex(info, i)))
	}
	s.scans = append(s.scans, sc)
	capi.InitSetInitData(info, newHandle(sc), C.idemDuckForget)
}

//export idemDuckFill
func idemDuckFill(pointer, chunk unsafe.Pointer) {
	info := capi.FunctionInfo{Ptr: pointer}
	s := handleValue[instance](capi.FunctionGetExtraInfo(info)).session
	sc := handleValue[scan](capi.FunctionGetInitData(info))
	if !s.callback(func() error { return sc.fill(s.ctx, capi.DataChunk{Ptr: chunk}) }) {
		capi.FunctionSetError(info, "the table could not be read")
	}
}

// callback does work for DuckDB, which can carry neither a Go error nor a
// panic. The session keeps the error, and returns it in place of DuckDB's.
func (s *Session) callback(work func() error) (ok bool) {
	if s.cause == nil {
		s.cause = s.ctx.Err()
	}
	if s.cause == nil {
		s.cause = batch.CatchPanic("passing rows to DuckDB", work)
	}
	return s.cause == nil
}
