package stream

import (
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// Calls also fail with the errors of package broker, such as [broker.ErrNotFound].
var (
	// ErrCorrupt means a chunk that fails its checksum or cannot be parsed.
	ErrCorrupt = errors.New("corrupt chunk")
	// ErrOtherCluster means that the stream port and the AMQP port belong to different clusters.
	ErrOtherCluster = errors.New("the stream port is another cluster's")
	// ErrNoPermission is the [broker.ErrDenied] of a user who may enter the vhost. Its text has no remedy, for a caller that has a better one.
	ErrNoPermission = errors.New("the user lacks permission on the stream")

	errMalformedFrame = errors.New("the answer is not in the stream protocol. Check that stream_port is the broker's stream port")
)

// IsTransient reports whether the same call may succeed a moment later.
func IsTransient(err error) bool {
	return errors.Is(err, broker.ErrUnavailable) || errors.Is(err, broker.ErrConnectionLost)
}

// The response codes that get their own treatment.
const (
	codeOK                 = 0x01
	codeNoStream           = 0x02
	codeNotAvailable       = 0x06
	codeMechanism          = 0x07
	codeAuthentication     = 0x08
	codeLoopbackUser       = 0x0b
	codeVhostAccess        = 0x0c
	codeFrameTooLarge      = 0x0e
	codeInternalError      = 0x0f
	codeAccessRefused      = 0x10
	codePreconditionFailed = 0x11
	codeNoPublisher        = 0x12
	codeNoOffset           = 0x13
)

// refusal is a response code other than OK.
type refusal uint16

func (r refusal) Error() string {
	text, _ := r.meaning()
	return text
}

func (r refusal) Unwrap() error {
	_, class := r.meaning()
	return class
}

func (r refusal) meaning() (text string, class error) {
	switch r {
	case codeNoStream:
		return "the stream does not exist", broker.ErrNotFound
	case codeNotAvailable, codeNoPublisher:
		return "the stream is not available: it was deleted, or its leader or replica is down. Check it with rabbitmq-streams stream_status", broker.ErrUnavailable
	case codeInternalError:
		return "the broker had an internal error, which can happen while a node starts or stops. Look for the cause in the broker's log", broker.ErrUnavailable
	case codeMechanism, codeAuthentication, codeLoopbackUser:
		return "the broker refused the login", broker.ErrDenied
	case codeVhostAccess:
		return "the vhost does not exist, or the user has no permissions on it. Create the vhost, or grant the permissions", broker.ErrVhostDenied
	case codeAccessRefused:
		return ErrNoPermission.Error() + ". Add the stream to the user's permissions in its vhost", errors.Join(ErrNoPermission, broker.ErrDenied)
	case codeFrameTooLarge:
		return "an entry is larger than the broker's stream.frame_max. Raise that setting on the broker", broker.ErrAborted
	default:
		return fmt.Sprintf("the broker refused the request with stream response code %#x. Look for the cause in the broker's log", uint16(r)), broker.ErrAborted
	}
}
