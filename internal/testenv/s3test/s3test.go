// Package s3test starts S3 servers on loopback for tests, and points the AWS
// settings of the test, and of the processes that it starts, at them.
package s3test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

const (
	accessKey = "idem-test"
	secretKey = "idem-test-secret"
	region    = "us-east-1"
)

// Server is an S3 that lasts as long as the test. Its methods go straight to
// it, past any Proxy, take s3:// addresses, and fail the test on an error.
type Server struct {
	URL    string
	Client *s3.Client
}

// Fake starts an S3 inside the process. It honours conditional puts.
func Fake(t testing.TB) *Server {
	server := httptest.NewServer(gofakes3.New(s3mem.New()).Server())
	t.Cleanup(server.Close)
	return serverAt(t, server.URL)
}

// Each runs test on the Fake and on MinIO.
func Each(t *testing.T, test func(*testing.T, *Server)) {
	t.Run("Fake", func(t *testing.T) { test(t, Fake(t)) })
	t.Run("MinIO", func(t *testing.T) { test(t, MinIO(t)) })
}

func serverAt(t testing.TB, url string) *Server {
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey, "AWS_SESSION_TOKEN": "", "AWS_REGION": region,
		"AWS_PROFILE": "", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
	} {
		t.Setenv(name, value)
	}
	pointAt(t, url)
	return &Server{URL: url, Client: s3.New(s3.Options{
		BaseEndpoint: &url, UsePathStyle: true, Region: region,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})}
}

func pointAt(t testing.TB, url string) {
	t.Setenv("AWS_ENDPOINT_URL", url)
	t.Setenv("AWS_ENDPOINT_URL_S3", url)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func split(path string) (bucket, key *string) {
	b, k, _ := strings.Cut(strings.TrimPrefix(path, "s3://"), "/")
	return &b, &k
}

// Bucket makes an empty bucket, and returns its address.
func (s *Server) Bucket(t testing.TB) string {
	t.Helper()
	name := "test-" + strings.ToLower(rand.Text()[:12])
	_, err := s.Client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name})
	must(t, err)
	return "s3://" + name
}

// Put stores an object.
func (s *Server) Put(t testing.TB, path string, data []byte) {
	t.Helper()
	bucket, key := split(path)
	_, err := s.Client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: bucket, Key: key, Body: bytes.NewReader(data)})
	must(t, err)
}

// Get returns an object, or nil if there is none.
func (s *Server) Get(t testing.TB, path string) []byte {
	t.Helper()
	bucket, key := split(path)
	out, err := s.Client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: bucket, Key: key})
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return nil
	}
	must(t, err)
	defer out.Body.Close()
	data, err := io.ReadAll(out.Body)
	must(t, err)
	return data
}

// Delete removes an object.
func (s *Server) Delete(t testing.TB, path string) {
	t.Helper()
	bucket, key := split(path)
	_, err := s.Client.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: bucket, Key: key})
	must(t, err)
}

// List describes the objects below a folder, by relative name.
func (s *Server) List(t testing.TB, folder string) map[string]types.Object {
	t.Helper()
	bucket, prefix := split(strings.TrimSuffix(folder, "/") + "/")
	objects := map[string]types.Object{}
	for pages := s3.NewListObjectsV2Paginator(s.Client, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		must(t, err)
		for _, o := range page.Contents {
			objects[strings.TrimPrefix(aws.ToString(o.Key), *prefix)] = o
		}
	}
	return objects
}

// Files returns the contents of the objects below a folder, by relative name.
func (s *Server) Files(t testing.TB, folder string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for name := range s.List(t, folder) {
		files[name] = s.Get(t, strings.TrimSuffix(folder, "/")+"/"+name)
	}
	return files
}

// Uploads counts a bucket's unfinished multipart uploads.
func (s *Server) Uploads(t testing.TB, path string) int {
	t.Helper()
	bucket, _ := split(path)
	out, err := s.Client.ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: bucket})
	must(t, err)
	return len(out.Uploads)
}
