// Package s3store keeps blobs in Amazon S3, or in a service that speaks its protocol.
package s3store

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/internal/remote"
)

const (
	// S3 takes up to 10,000 parts, each of at least 5 MiB but the last.
	partBytes = 8 << 20
	maxParts  = 10_000
)

// Open returns the store at s3://BUCKET/FOLDER, without contacting it. The bucket must exist.
//
// The URL's options are endpoint, region and use_path_style. Without them, AWS_ENDPOINT_URL_S3,
// AWS_ENDPOINT_URL, AWS_REGION and AWS_DEFAULT_REGION apply. Credentials come from the AWS_*
// variables, the shared credentials file, or the role of the pod, task or instance.
func Open(address string) (blobstore.Store, error) {
	location, err := remote.ParseLocation(address, "s3", "endpoint", "region", "use_path_style")
	if err != nil {
		return nil, err
	}
	option := location.Options.Get
	endpoint, err := remote.ParseEndpoint(cmp.Or(option("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil {
		return nil, err
	}
	if strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("an S3 endpoint has no path: the bucket follows s3://")
	}
	s := &store{Location: location, amazon: s3utils.IsAmazonEndpoint(*endpoint), spool: remote.Spool{PartBytes: partBytes, MaxParts: maxParts}}
	s.keyring = newKeyring(findSources(s.amazon), &s.Warner)
	options := &minio.Options{
		Creds:  credentials.New(s.keyring),
		Secure: endpoint.Scheme == "https",
		Region: cmp.Or(option("region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	}
	if text := option("use_path_style"); text != "" {
		options.BucketLookup = minio.BucketLookupDNS
		if byPath, err := strconv.ParseBool(text); err != nil {
			return nil, errors.New("the option use_path_style is true or false")
		} else if byPath {
			options.BucketLookup = minio.BucketLookupPath
		}
	}
	if err := s.connect(endpoint, options); err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return s, nil
}

func (s *store) connect(endpoint *url.URL, options *minio.Options) error {
	host, err := chooseHost(endpoint, s.Bucket, options.Region)
	if err != nil {
		return err
	}
	s.transport, err = minio.DefaultTransport(options.Secure)
	if err != nil {
		return err
	}
	options.Transport = s.transport
	s.core, err = minio.NewCore(host, options)
	if err != nil {
		return err
	}
	// The library would turn each of Amazon's hosts into its dual-stack one, which a VPC's private DNS does not cover.
	s.core.SetS3EnableDualstack(strings.Contains(endpoint.Host, "dualstack") || strings.EqualFold(os.Getenv("AWS_USE_DUALSTACK_ENDPOINT"), "true"))
	return nil
}

// isDirectoryBucket reports whether a name is that of a bucket of S3 Express, or of an access point to one.
func isDirectoryBucket(name string) bool {
	return strings.HasSuffix(name, "--x-s3") || strings.HasSuffix(name, "--xa-s3")
}

// chooseHost returns the host to give the library. For a directory bucket at Amazon that is the region's
// control endpoint: with any other, the library signs for ordinary S3 and sends its requests there.
func chooseHost(endpoint *url.URL, bucket, region string) (string, error) {
	public := s3utils.IsAmazonEndpoint(*endpoint) && !s3utils.IsAmazonPrivateLinkEndpoint(*endpoint) && !s3utils.IsAmazonFIPSEndpoint(*endpoint)
	if !public || !s3utils.IsS3ExpressBucket(bucket) {
		return endpoint.Host, nil
	}
	region = cmp.Or(region, s3utils.GetRegionFromURL(*endpoint))
	if region == "" {
		return "", errors.New("a directory bucket cannot be asked for its region: add the option region")
	}
	return "s3express-control." + region + ".amazonaws.com", nil
}
