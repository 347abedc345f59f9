package cli

import (
	"fmt"
	"math"
	"reflect"
	"strconv"

	"github.com/alecthomas/kong"
)

// decimal reads whole numbers in place of kong's own mappers, to which 010 is 8.
type decimal struct{}

func (decimal) Decode(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("number", &text); err != nil {
		return err
	}
	bits := target.Type().Bits()
	if target.CanInt() {
		n, err := strconv.ParseInt(text, 10, bits)
		target.SetInt(n)
		if err != nil {
			return fmt.Errorf("want a whole number, not %.40q", text)
		}
		return nil
	}
	n, err := strconv.ParseUint(text, 10, bits)
	target.SetUint(n)
	if err != nil {
		return fmt.Errorf("want a whole number from 0 to %d, not %.40q", uint64(math.MaxUint64)>>(64-bits), text)
	}
	return nil
}
