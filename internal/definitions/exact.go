package definitions

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// exactPrefix starts a string that holds a table in AMQP's own encoding. RabbitMQ refuses a string
// there, so it cannot import another value in its place.
const exactPrefix = "amqp-table-base64:"

// An exactTable is arguments that come back from JSON equal to what went in. They are an object, unless that
// would change a value: bytes that are not UTF-8, a float of 32 bits such as 0.1, an infinity.
type exactTable field.Table

func (t exactTable) MarshalJSON() ([]byte, error) {
	text, err := field.Table(t).MarshalJSON()
	if err != nil || len(t) == 0 {
		return text, err
	}
	var back field.Table
	if back.UnmarshalJSON(text) == nil && back.Canonical() == field.Table(t).Canonical() {
		return text, nil
	}
	return json.Marshal(exactPrefix + base64.StdEncoding.EncodeToString(t))
}

func (t *exactTable) UnmarshalJSON(data []byte) error {
	var text string
	if data[0] != '"' || json.Unmarshal(data, &text) != nil || !strings.HasPrefix(text, exactPrefix) {
		return (*field.Table)(t).UnmarshalJSON(data)
	}
	raw, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, exactPrefix))
	if err != nil {
		return refusal.Errorf(refusal.Malformed, "want base64 after %s", exactPrefix)
	}
	table, err := field.ParseTable(raw)
	*t = exactTable(table)
	return err
}
