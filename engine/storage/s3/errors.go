package s3

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

// translate turns the SDK's report of a refusal into a [*cloud.RefusalError].
func (d *driver) translate(err error) error {
	response, sent := errors.AsType[*smithyhttp.ResponseError](err)
	if !sent {
		return err
	}
	api, explained := errors.AsType[smithy.APIError](err)
	if !explained && response.HTTPStatusCode() < http.StatusMultipleChoices {
		return response.Err
	}
	refusal := cloud.Refuse(response.HTTPStatusCode(), "", "")
	if explained {
		refusal.Code, refusal.Message = api.ErrorCode(), api.ErrorMessage()
	}
	refine(refusal)

	misdirected := refusal.Status/100 == 3 || refusal.Code == "AuthorizationHeaderMalformed" || refusal.Code == "BadRequest"
	if region := response.Response.Header.Get("X-Amz-Bucket-Region"); misdirected && region != "" {
		refusal.Remedy = fmt.Sprintf("the bucket is in region %q; set region to that", region)
		if d.guessedRegion.Load() != nil {
			d.guessedRegion.Store(&region)
			refusal.Transient = true
		}
	}
	return refusal
}

func refine(r *cloud.RefusalError) {
	switch r.Code {
	case "NoSuchBucket":
		r.MissBucket()
	case "PreconditionFailed":
		r.Class, r.Message = storage.ErrExists, ""
	case "NoSuchUpload":
		r.Class = nil
	case "InvalidObjectState":
		r.Class, r.Remedy = storage.ErrArchived, "ask for it with `aws s3api restore-object`, and try again when that has finished"
	case "ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired":
		r.Class, r.Remedy = storage.ErrDenied, "renew the credentials and their session token"
	case "RequestTimeTooSkewed":
		r.Remedy = "set this machine's clock"
	case "SlowDown", "SlowDownRead", "SlowDownWrite", "RequestLimitExceeded", "Throttling", "ThrottlingException":
		r.Throttle()
	case "BadDigest", "IncompleteBody", "RequestTimeout", "InternalError", "ConditionalRequestConflict", "OperationAborted":
		r.Transient = true
	default:
		if r.Status == http.StatusServiceUnavailable && (r.Code == "" || r.Code == "ServiceUnavailable") {
			r.Throttle() // A HEAD has no body in which to say SlowDown.
		}
	}
}

// hasStatus reports whether err is a refusal with that HTTP status.
func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*cloud.RefusalError](err)
	return ok && refusal.Status == status
}
