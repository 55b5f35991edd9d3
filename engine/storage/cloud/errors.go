package cloud

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// RefusalError is a service's error response, without the SDK's dump of the request, which
// can hold a signature.
type RefusalError struct {
	// Class is one of package storage's errors, or nil.
	Class error
	// Transient means that the same request may succeed later.
	Transient bool
	Status    int
	// Code and Message are the service's words.
	Code, Message string
	// Remedy is a sentence that tells the user what to do.
	Remedy string
}

// Refuse returns what a status means in general, for a driver to refine by code.
func Refuse(status int, code, message string) *RefusalError {
	r := &RefusalError{Status: status, Code: code, Message: message}
	switch status {
	case http.StatusNotFound:
		r.Class = storage.ErrNotFound
	case http.StatusUnauthorized, http.StatusForbidden:
		r.Class, r.Remedy = storage.ErrDenied, "Check the credentials and their permissions"
	case http.StatusTooManyRequests:
		r.SetThrottled()
	case http.StatusRequestTimeout:
		r.Transient = true
	default:
		r.Transient = status >= http.StatusInternalServerError &&
			status != http.StatusNotImplemented && status != http.StatusInsufficientStorage
	}
	return r
}

// SetThrottled makes r a request to slow down.
func (r *RefusalError) SetThrottled() {
	r.Class, r.Transient, r.Remedy = storage.ErrThrottled, true, "Try again later, or lower max_concurrent_queues"
}

// SetNoBucket makes r say that the bucket does not exist.
func (r *RefusalError) SetNoBucket() {
	r.Class, r.Remedy = storage.ErrNoBucket, "Check the name of the bucket or container and the endpoint, or create it"
}

func (r *RefusalError) Unwrap() error { return r.Class }

func (r *RefusalError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %.100s", r.Status, oneLine(r.Code)))
	if message := oneLine(r.Message); message != "" && !errors.Is(r, storage.ErrNotFound) {
		text += fmt.Sprintf(": %.400s", strings.TrimSuffix(message, "."))
	}
	if r.Class != nil {
		text = fmt.Sprintf("%v (%s)", r.Class, text)
	}
	if r.Remedy != "" {
		text += ". " + r.Remedy
	}
	return text
}

// oneLine keeps a server's text from controlling the terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// asMissingBucket is for requests that need no object to exist, where a 404 means that the bucket is missing.
func asMissingBucket(err error) error {
	if refusal, ok := errors.AsType[*RefusalError](err); ok && errors.Is(refusal, storage.ErrNotFound) {
		refusal.SetNoBucket()
	}
	return err
}

// CredentialError is a failure to obtain credentials. It is an ErrDenied.
type CredentialError struct {
	// Remedy names the settings that supply them.
	Remedy string
	Err    error
}

func (e *CredentialError) Error() string {
	return fmt.Sprintf("%v: no usable credentials (%.1000s). %s", storage.ErrDenied, oneLine(e.Err.Error()), e.Remedy)
}

func (*CredentialError) Unwrap() error { return storage.ErrDenied }

// withoutURL drops the SDKs' wrapping, and with it the request's URL, which can
// hold a signature.
func withoutURL(err error) error {
	if cause, ok := errors.AsType[*CredentialError](err); ok {
		return cause
	}
	if cause, ok := errors.AsType[*url.Error](err); ok {
		return cause.Err
	}
	return err
}

// IsTransient reports whether a request that failed with err may succeed later.
// Connections break in too many ways to list, so it lists the exceptions.
func IsTransient(err error) bool {
	if refusal, ok := errors.AsType[*RefusalError](err); ok {
		return refusal.Transient
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	return !errors.Is(err, storage.ErrNotFound) && !errors.Is(err, storage.ErrExists) &&
		!errors.Is(err, storage.ErrLocked) && !errors.Is(err, http.ErrSchemeMismatch)
}
