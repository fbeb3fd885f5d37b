// Package s3 is the store of objects on S3 and on what imitates it. Paths are
// addresses such as s3://bucket/key, with the key as it is, not URL-encoded.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/idemdata/idem/internal/backoff"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/store"
)

// scheme starts every path of this store.
const scheme = "s3://"

// attempts is how often one request is tried before its error is returned.
const attempts = 6

// Store reaches S3 with the standard AWS settings, which it reads at first use.
type Store struct {
	mu     sync.Mutex
	client *sdk.Client
	// buckets holds the names of those that are known to exist.
	buckets sync.Map
}

var _ store.Bucket = (*Store)(nil)

func init() { store.Register("s3", func() store.Store { return New() }) }

// New returns a Store. It touches nothing.
func New() *Store { return &Store{} }

// connect returns the SDK's client, which it sets up at the first call.
func (s *Store) connect(ctx context.Context) (*sdk.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != nil {
		return s.client, nil
	}
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithDefaultRegion("us-east-1"),
		config.WithLogger(logging.Nop{}),
	)
	if err != nil {
		return nil, fault.Errorf(fault.Storage, "the AWS settings cannot be used: %w", err)
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, fault.Errorf(fault.Storage,
			"there are no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE (%w)", err)
	}
	s.client = sdk.NewFromConfig(settings, func(o *sdk.Options) {
		o.Retryer = newRetryer(cmp.Or(settings.RetryMaxAttempts, attempts))
		o.UsePathStyle = o.BaseEndpoint != nil
		// Many imitations refuse the SDK's own checksums. Uploads carry Content-MD5 instead.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		if client, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
			o.HTTPClient = client.WithTransportOptions(func(t *http.Transport) {
				t.MaxIdleConnsPerHost = 64
				t.ResponseHeaderTimeout = 2 * time.Minute
			})
		}
	})
	return s.client, nil
}

func newRetryer(maxAttempts int) aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = maxAttempts
		o.RateLimiter = ratelimit.None // one throttled date must not use up the retries of the others
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) { return backoff.Delay(attempt), nil })
		o.Retryables = append(o.Retryables, retry.RetryableHTTPStatusCode{Codes: map[int]struct{}{http.StatusTooManyRequests: {}}})
	})
}

// target is an object or a prefix, ready for a request.
type target struct {
	*sdk.Client
	path        string
	bucket, key *string
}

func (s *Store) at(ctx context.Context, path string) (target, error) {
	bucket, key, err := store.Split(path)
	if err != nil {
		return target{}, err
	}
	client, err := s.connect(ctx)
	return target{client, path, &bucket, &key}, err
}

// Stat implements store.Store.
func (s *Store) Stat(ctx context.Context, path string) (store.Object, error) {
	t, err := s.at(ctx, path)
	if err != nil {
		return store.Object{}, err
	}
	if *t.key == "" || strings.HasSuffix(path, "/") {
		return store.Object{}, fmt.Errorf("%q is a folder: %w", path, fs.ErrNotExist)
	}
	head, err := t.HeadObject(ctx, &sdk.HeadObjectInput{Bucket: t.bucket, Key: t.key})
	if err = t.explain("read", err); errors.Is(err, fs.ErrNotExist) {
		if missing := s.checkBucket(ctx, t); missing != nil {
			err = missing
		}
	}
	if err != nil {
		return store.Object{}, err
	}
	o := object(path, head.ContentLength, head.ETag)
	o.Modified = aws.ToTime(head.LastModified).UnixNano()
	if version := aws.ToString(head.VersionId); version != "null" {
		o.Version = version
	}
	return o, nil
}

// checkBucket fails if the bucket does not exist. The 404 of a HEAD does not say whether the object or the bucket is missing.
func (s *Store) checkBucket(ctx context.Context, t target) error {
	if _, known := s.buckets.Load(*t.bucket); known {
		return nil
	}
	if _, err := t.HeadBucket(ctx, &sdk.HeadBucketInput{Bucket: t.bucket}); status(err) == http.StatusNotFound {
		return t.noBucket()
	}
	s.buckets.Store(*t.bucket, true)
	return nil
}

func object(path string, size *int64, etag *string) store.Object {
	o := store.Object{Path: path, Size: aws.ToInt64(size), ETag: bareETag(etag)}
	if o.ETag != "" {
		o.Stamp = fmt.Sprint(o.Size, " ", o.ETag)
	}
	return o
}

// bareETag drops an ETag's quotes, which stores put in some replies and not in others.
func bareETag(etag *string) string { return strings.Trim(aws.ToString(etag), `"`) }

func quotedETag(etag string) *string {
	if etag == "" {
		return nil
	}
	return new(`"` + etag + `"`)
}
