package s3

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/store"
)

// reply returns the status and headers of the response behind err, if there was one.
func reply(err error) (int, http.Header) {
	if e, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && e.Response != nil && e.Response.Response != nil {
		return e.Response.StatusCode, e.Response.Header
	}
	return 0, nil
}

func status(err error) int {
	code, _ := reply(err)
	return code
}

// explain gives the error of a request its kind and a next move. verb is what the request tried to do.
func (t target) explain(verb string, err error) error {
	if err == nil {
		return nil
	}
	code, said := "", ""
	if e, ok := errors.AsType[smithy.APIError](err); ok {
		code, said = e.ErrorCode(), fmt.Sprintf("%s: %.200q", e.ErrorCode(), e.ErrorMessage())
	}
	status, header := reply(err)
	region, own := header.Get("X-Amz-Bucket-Region"), t.Options().Region
	switch {
	case code == "NoSuchBucket":
		return t.noBucket()
	case region != "" && region != own && (status/100 == 3 || status == http.StatusBadRequest):
		return fault.Errorf(fault.Storage, "the bucket %q is in the region %q, not in %q: set AWS_REGION to %[2]q", *t.bucket, region, own)
	case status == http.StatusMovedPermanently,
		code == "AuthorizationHeaderMalformed", code == "IllegalLocationConstraintException", code == "InvalidRegion":
		return fault.Errorf(fault.Storage, "the bucket %q is not in the region %q: set AWS_REGION to its own (%s)", *t.bucket, own, said)
	case code == "InvalidAccessKeyId", code == "SignatureDoesNotMatch", code == "ExpiredToken", code == "InvalidToken":
		return fault.Errorf(fault.Storage,
			"access to %q is denied, as the store does not accept the AWS credentials (%s): check or renew them", t.path, code)
	case code == "InvalidObjectState":
		return fault.Errorf(fault.Storage, "%q is archived: restore it first", t.path)
	case status == http.StatusForbidden, status == http.StatusUnauthorized:
		return fault.Errorf(fault.Storage,
			"access is denied to %s %q: check the AWS credentials and the bucket's policy (%s)", verb, t.path, said)
	case code == "NoSuchUpload": // a 404, but transient: the next attempt starts a new upload
	case status == http.StatusNotFound:
		return fmt.Errorf("%q: %w", t.path, fs.ErrNotExist)
	case status == http.StatusPreconditionFailed, status == http.StatusConflict:
		return fmt.Errorf("%q: %w", t.path, store.ErrConflict)
	case status == http.StatusNotImplemented:
		return fault.Errorf(fault.Storage, "cannot %s %q: %w by this store (%s)", verb, t.path, errors.ErrUnsupported, said)
	case status == http.StatusInsufficientStorage:
		return fault.Errorf(fault.Storage, "cannot %s %q, as the store is full: free some space (%s)", verb, t.path, said)
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests,
		code == "RequestTimeout", code == "BadDigest", code == "IncompleteBody": // transient
	case status/100 == 4:
		return fault.Errorf(fault.Storage, "the store refuses to %s %q (%s)", verb, t.path, said)
	}
	return fmt.Errorf("cannot %s %q: %w", verb, t.path, err)
}

func (t target) noBucket() error {
	return fault.Errorf(fault.Storage, "the bucket %q does not exist: create it, or check its name and AWS_ENDPOINT_URL", *t.bucket)
}

// asMoved returns fault.Moved if a request needed an object as it was when listed, and it has changed or gone.
func asMoved(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, store.ErrConflict) {
		return fault.Errorf(fault.Moved, "%q was changed or removed during the run", path)
	}
	return err
}
