package forward

import (
	"bytes"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

func FuzzRelayedBytes(f *testing.F) {
	f.Add(wire.AppendMethod(wire.AppendMethod(nil, 1, &wire.ChannelOpenOk{}), 0, &wire.ConnectionCloseOk{}))
	f.Add([]byte("\x0e127.0.0.1:5672"))
	f.Fuzz(func(t *testing.T, data []byte) {
		size, closing := wholeFrames(data)
		if again, still := wholeFrames(data[:size]); again != size || still != closing {
			t.Errorf("%d bytes were whole, and of those only %d", size, again)
		}
		text, _ := readOrigin(bytes.NewReader(data))
		if address, secure, err := parseOrigin(text); err == nil {
			if same, alike, err := parseOrigin(origin(address.String(), secure)); err != nil || same != address || alike != secure {
				t.Errorf("%q became %v, %v", text, same, err)
			}
		}
	})
}
