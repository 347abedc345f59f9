package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/pelletier/go-toml/v2"
)

const maxConfig = 1 << 20

// A ConfigFile is a flag that names a TOML file, whose keys are the command's other flags. The
// command line wins over the environment, and that over the file.
type ConfigFile string

// LoadConfig makes the chosen command's flags fall back on its [ConfigFile], if one is named. Call
// it from the command's BeforeResolve hook.
func LoadConfig(parsed *kong.Context) error {
	flags := make(map[string]*kong.Flag)
	var path ConfigFile
	for _, flag := range parsed.Selected().Flags {
		if named, ok := parsed.FlagValue(flag).(ConfigFile); ok {
			path = named
		} else {
			flags[flag.Name] = flag
		}
	}
	if path == "" {
		return nil
	}
	text, err := ReadTextFile(string(path), maxConfig)
	if err != nil {
		return err
	}
	values, err := parseConfig(text, flags)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	parsed.AddResolver(kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		// Left alone, kong would let the file win over the environment.
		inEnvironment := slices.ContainsFunc(flag.Envs, func(name string) bool { _, set := os.LookupEnv(name); return set })
		if value, ok := values[flag]; ok && !inEnvironment {
			return value, nil
		}
		return nil, nil
	}))
	return nil
}

// parseConfig returns each value as it would be typed on the command line, having checked it.
func parseConfig(text []byte, flags map[string]*kong.Flag) (map[*kong.Flag]string, error) {
	var document map[string]any
	if err := toml.Unmarshal(text, &document); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			key, _, _ := strings.Cut(strings.Split(string(text), "\n")[line-1], "=")
			return nil, fmt.Errorf(`line %d, at %.40q: %w; want key = "text in quotes", a whole number, true or false`, line, strings.TrimSpace(key), err)
		}
		return nil, err
	}
	values := make(map[*kong.Flag]string)
	for _, key := range slices.Sorted(maps.Keys(document)) {
		flag := flags[strings.ReplaceAll(strings.ToLower(key), "_", "-")]
		if flag == nil {
			return nil, fmt.Errorf("unknown key %q: want one of %s", key, strings.Join(slices.Sorted(maps.Keys(flags)), ", "))
		}
		if _, twice := values[flag]; twice {
			return nil, fmt.Errorf("key %q is set twice, in different spellings", flag.Name)
		}
		value, err := flagText(document[key], flag.IsSlice())
		if err == nil {
			scan := kong.ScanFromTokens(kong.Token{Type: kong.FlagValueToken, Value: value})
			err = flag.Mapper.Decode(&kong.DecodeContext{Value: flag.Value, Scan: scan}, reflect.New(flag.Target.Type()).Elem())
		}
		if err == nil && flag.Enum != "" && !flag.EnumMap()[value] {
			err = fmt.Errorf("want one of %s, not %.40q", strings.Join(flag.EnumSlice(), ", "), value)
		}
		if err != nil {
			return nil, fmt.Errorf("key %q: %w", key, err)
		}
		values[flag] = value
	}
	return values, nil
}

func flagText(value any, list bool) (string, error) {
	switch value := value.(type) {
	case string:
		if strings.ContainsFunc(value, harmful) { // as "C:\temp" does
			return "", fmt.Errorf("%.40q holds a control character: put text that has backslashes in 'single quotes'", value)
		}
		return value, nil
	case bool, int64:
		return fmt.Sprint(value), nil
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	case []any:
		if list {
			items := make([]string, len(value))
			for i, item := range value {
				var err error
				items[i], err = flagText(item, false)
				if err != nil {
					return "", err
				}
			}
			return kong.JoinEscaped(items, ','), nil
		}
	}
	return "", errors.New("want one value: text in quotes, a whole number, true or false")
}
