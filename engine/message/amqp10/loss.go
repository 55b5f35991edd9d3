package amqp10

// Loss is the set of things that a conversion could not keep.
type Loss uint8

// What a conversion can lose.
const (
	// LostProperties have no counterpart, or do not fit theirs.
	LostProperties Loss = 1 << iota
	// LostAnnotations are delivery annotations, the footer, and those not named "x-...".
	LostAnnotations
	// LostValues are of a type that a header cannot hold, such as a UUID.
	LostValues
	// LostTypes are values that survive as another type, or less precisely.
	LostTypes
	// LostEncoding is an entry that is not an AMQP 1.0 message. It becomes a body.
	LostEncoding

	// AnyLoss is all of the above.
	AnyLoss = LostEncoding<<1 - 1
)

var lossDescriptions = [...]string{
	"subject, to, absolute expiry time, group sequence and reply-to group id",
	"the footer, and annotations not named x-...",
	"UUID, decimal and char values in application properties and annotations",
	"the exact type of ids, symbols and binary values, and the milliseconds of times",
	"the form of entries that are not AMQP 1.0, which become message bodies",
}

// Descriptions names each loss in the set.
func (l Loss) Descriptions() []string {
	var descriptions []string
	for i, description := range lossDescriptions {
		if l&(1<<i) != 0 {
			descriptions = append(descriptions, description)
		}
	}
	return descriptions
}
