// Package amqp10 reads stream entries, which by convention are messages in
// AMQP 1.0 encoding. The broker does not check that, so any bytes are accepted.
package amqp10

// The descriptors of a message's sections.
const (
	headerSection = 0x70 + iota
	deliveryAnnotationsSection
	messageAnnotationsSection
	propertiesSection
	applicationPropertiesSection
	dataSection
	sequenceSection
	valueSection
	footerSection
)

// The fields of the header section.
const (
	durableField = iota
	priorityField
	ttlField
	headerFields
)

// The fields of the properties section.
const (
	messageIDField = iota
	userIDField
	toField
	subjectField
	replyToField
	correlationIDField
	contentTypeField
	contentEncodingField
	expiryTimeField
	creationTimeField
	groupIDField
	groupSequenceField
	replyToGroupIDField
	propertyFields
)

// sectionNames are the descriptors in their other, symbolic form.
var sectionNames = map[string]uint64{
	"amqp:header:list":                headerSection,
	"amqp:delivery-annotations:map":   deliveryAnnotationsSection,
	"amqp:message-annotations:map":    messageAnnotationsSection,
	"amqp:properties:list":            propertiesSection,
	"amqp:application-properties:map": applicationPropertiesSection,
	"amqp:data:binary":                dataSection,
	"amqp:amqp-sequence:list":         sequenceSection,
	"amqp:amqp-value:*":               valueSection,
	"amqp:footer:map":                 footerSection,
}

// sections is a view of an entry.
type sections struct {
	header, deliveryAnnotations, annotations, properties, application value
	// body runs from the first body section to the end, footer included.
	body []byte
}

// parse splits an entry without allocating, and reports whether it is a message.
func (s *sections) parse(entry []byte) bool {
	for rest := entry; len(rest) > 0; {
		kind, section, next, ok := cutSection(rest)
		switch {
		case !ok, kind == dataSection && !section.isBinary():
			return false
		case kind >= dataSection:
			if s.body == nil {
				s.body = rest
			}
		case s.body != nil:
			return false
		case kind == headerSection:
			s.header = section
		case kind == deliveryAnnotationsSection:
			s.deliveryAnnotations = section
		case kind == messageAnnotationsSection:
			s.annotations = section
		case kind == propertiesSection:
			s.properties = section
		default:
			s.application = section
		}
		rest = next
	}
	return len(entry) > 0
}

func cutSection(b []byte) (kind uint64, section value, rest []byte, ok bool) {
	if len(b) < 2 || b[0] != described {
		return 0, value{}, nil, false
	}
	descriptor, rest, ok := cutData(b[1], b[2:])
	switch {
	case descriptor.isUlong():
		kind = descriptor.unsigned()
	case descriptor.isText():
		kind = sectionNames[string(descriptor.data)]
	}
	if !ok || kind < headerSection || kind > footerSection {
		return 0, value{}, nil, false
	}
	section, rest, ok = cutValue(rest)
	return kind, section, rest, ok
}

// Summary is what a plan needs to know of an entry. It borrows the entry's bytes.
type Summary struct {
	// CreationTime is the publisher's, in milliseconds since the epoch.
	CreationTime    int64
	HasCreationTime bool
	// UserID and Expires are as they would be after [ToAMQP091].
	UserID  []byte
	Expires bool
}

// Read fills an empty summary from an entry, without allocating. Returning a
// summary by value would double the cost.
func (summary *Summary) Read(entry []byte) {
	var s sections
	if !s.parse(entry) {
		return
	}
	if s.properties.present() {
		var properties [creationTimeField + 1]value
		s.properties.fields(properties[:])
		if created := &properties[creationTimeField]; created.code == timestamp {
			summary.CreationTime, summary.HasCreationTime = created.signed(), true
		}
		if user := properties[userIDField]; isUserID(user) {
			summary.UserID = user.data
		}
	}
	if s.header.present() {
		var header [headerFields]value
		s.header.fields(header[:])
		summary.Expires = header[ttlField].isUint()
	}
	summary.Expires = summary.Expires || s.annotations.present() && s.annotations.get(expirationAnnotation).isString()
}

// CreationTime returns the publisher's time in milliseconds since the epoch,
// and whether there is one. It does not allocate.
func CreationTime(entry []byte) (int64, bool) {
	var summary Summary
	summary.Read(entry)
	return summary.CreationTime, summary.HasCreationTime
}

// FilterValue returns the value that an AMQP publisher gave the entry for
// stream filtering, or nil. It does not allocate.
func FilterValue(entry []byte) []byte {
	var s sections
	if !s.parse(entry) {
		return nil
	}
	if filter := s.annotations.get("x-stream-filter-value"); filter.isString() {
		return filter.data
	}
	return nil
}
