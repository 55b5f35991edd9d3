// Package s3 stores objects in Amazon S3 or a compatible service.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

const (
	fallbackRegion    = "us-east-1"
	credentialTimeout = 30 * time.Second
)

type driver struct {
	client *awss3.Client
	bucket *string
	// guessedRegion is nil if the user named a region. Otherwise it follows
	// what the service says of the bucket.
	guessedRegion atomic.Pointer[string]
	conditions    conditions
	// seesLocks is set once Head is known to show any lock that there is.
	seesLocks atomic.Bool
}

// New returns the store that valid settings name. It uses no network.
func New(ctx context.Context, settings config.Storage, opts cloud.Options) (storage.Store, error) {
	keys, err := staticKeys(settings)
	if err != nil {
		return nil, err
	}
	d := &driver{bucket: &settings.Bucket}
	shared, err := loadConfig(ctx, settings.Region, keys)
	if err == nil && shared.Region == "" {
		// Loading makes the client that assumes a role, which needs a region too.
		d.guessedRegion.Store(new(fallbackRegion))
		shared, err = loadConfig(ctx, fallbackRegion, keys)
	}
	if err != nil {
		return nil, fmt.Errorf("load AWS configuration: %w", err)
	}
	if client, ok := shared.HTTPClient.(*awshttp.BuildableClient); ok && opts.Transport == nil {
		opts.Transport = client.GetTransport() // It trusts AWS_CA_BUNDLE.
	}

	d.client = awss3.NewFromConfig(shared, func(o *awss3.Options) {
		if settings.Endpoint != "" {
			o.BaseEndpoint = &settings.Endpoint
		}
		o.UsePathStyle = settings.PathStyle
		o.Credentials = explainedCredentials{o.Credentials}
		o.HTTPClient = opts.Client()
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		// Uploads have a signed Content-MD5, which every compatible service
		// verifies. The SDK's own checksums would each read the data again.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})

	if settings.Endpoint == "" {
		settings.Endpoint = aws.ToString(d.client.Options().BaseEndpoint)
		if err := settings.Validate(); err != nil {
			return nil, fmt.Errorf("the endpoint from AWS_ENDPOINT_URL or the AWS profile: %w", err)
		}
	}
	d.conditions.honoured.Store(settings.Endpoint == "")
	return cloud.New(d, "s3://"+settings.Bucket, settings.KeyPrefix(), opts), nil
}

func loadConfig(ctx context.Context, region string, keys aws.CredentialsProvider) (aws.Config, error) {
	return awsconfig.LoadDefaultConfig(ctx,
		awsconfig.WithRegion(region),
		awsconfig.WithCredentialsProvider(keys),
		awsconfig.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(credentialTimeout)),
		awsconfig.WithLogger(logging.Nop{}),
	)
}

// staticKeys returns nil if the settings leave credentials to the SDK's chain.
func staticKeys(settings config.Storage) (aws.CredentialsProvider, error) {
	if settings.AccessKey == "" && settings.SecretKey == "" && settings.SessionToken == "" {
		return nil, nil
	}
	id := cmp.Or(settings.AccessKey.Reveal(), os.Getenv("AWS_ACCESS_KEY_ID"))
	secret := cmp.Or(settings.SecretKey.Reveal(), os.Getenv("AWS_SECRET_ACCESS_KEY"))
	token := settings.SessionToken.Reveal()
	if token == "" && id == os.Getenv("AWS_ACCESS_KEY_ID") {
		token = os.Getenv("AWS_SESSION_TOKEN") // It is valid with that key alone.
	}
	switch {
	case id == "":
		return nil, &config.FieldError{Path: "storage.access_key", Problem: "is needed with secret_key or session_token. Set it, or AWS_ACCESS_KEY_ID"}
	case secret == "":
		return nil, &config.FieldError{Path: "storage.secret_key", Problem: "is needed with access_key. Set it, or AWS_SECRET_ACCESS_KEY"}
	}
	return credentials.NewStaticCredentialsProvider(id, secret, token), nil
}

type explainedCredentials struct{ source aws.CredentialsProvider }

func (c explainedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	keys, err := aws.Credentials{}, errors.New("none found")
	if c.source != nil {
		keys, err = c.source.Retrieve(ctx)
	}
	if err != nil {
		return keys, &cloud.CredentialError{Err: err, Remedy: "Set access_key and secret_key, the AWS_* variables or AWS_PROFILE, or attach a role"}
	}
	return keys, nil
}

// inRegion is an option of every request.
func (d *driver) inRegion(o *awss3.Options) {
	if region := d.guessedRegion.Load(); region != nil {
		o.Region = *region
	}
}

// unsignedPayload is an option of uploads, whose Content-MD5 is signed instead.
var unsignedPayload = awss3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
