package s3

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

// illegalLocation is sent instead of a redirect by the regions that accounts must opt in to.
const illegalLocation = "IllegalLocationConstraintException"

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

	if region := properRegion(refusal, response.Response.Header); region != "" {
		refusal.Remedy = fmt.Sprintf("The bucket is in region %q. Set region to that value", region)
		if d.guessedRegion.Load() != nil {
			d.guessedRegion.Store(&region)
			refusal.Transient = true
		}
	}
	return refusal
}

// constraintRegion finds the only mention of the region in some refusals.
var constraintRegion = regexp.MustCompile(`\b[a-z]{2,}(?:-[a-z]+)+-\d+\b`)

// properRegion returns the bucket's region, if the request was refused for being
// sent to another and the answer names it.
func properRegion(r *cloud.RefusalError, header http.Header) string {
	named := header.Get("X-Amz-Bucket-Region")
	switch {
	case r.Code == illegalLocation:
		return cmp.Or(named, constraintRegion.FindString(r.Message))
	case r.Status/100 == 3, r.Code == "AuthorizationHeaderMalformed", r.Code == "BadRequest":
		return named
	default:
		return ""
	}
}

func refine(r *cloud.RefusalError) {
	switch r.Code {
	case "NoSuchBucket":
		r.SetNoBucket()
	case "PreconditionFailed":
		r.Class, r.Message = storage.ErrExists, ""
	case "NoSuchUpload":
		r.Class = nil
	case "InvalidObjectState":
		r.Class, r.Remedy = storage.ErrArchived, "Ask S3 to bring the object back with a restore-object request, and try again when that has finished"
	case "ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired":
		r.Class, r.Remedy = storage.ErrDenied, "Renew the credentials and their session token"
	case illegalLocation:
		r.Remedy = "Set region to the bucket's region"
	case "RequestTimeTooSkewed":
		r.Remedy = "Set this machine's clock to the right time"
	case "SlowDown", "SlowDownRead", "SlowDownWrite", "RequestLimitExceeded", "Throttling", "ThrottlingException":
		r.SetThrottled()
	case "BadDigest", "IncompleteBody", "RequestTimeout", "InternalError", "ConditionalRequestConflict", "OperationAborted":
		r.Transient = true
	default:
		if r.Status == http.StatusServiceUnavailable && (r.Code == "" || r.Code == "ServiceUnavailable") {
			r.SetThrottled() // A HEAD has no body in which to say SlowDown.
		}
	}
}

// hasStatus reports whether err is a refusal with that HTTP status.
func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*cloud.RefusalError](err)
	return ok && refusal.Status == status
}
