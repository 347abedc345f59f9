package remote

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// A Location is a URL of the form scheme://bucket/folder?option=value.
type Location struct {
	Scheme, Bucket string
	// Folder is empty, or ends in a slash.
	Folder  string
	Options url.Values
}

// ParseLocation accepts the given scheme and options. Its errors quote nothing that could be a secret.
func ParseLocation(text, scheme string, options ...string) (Location, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != scheme || u.Host == "" {
		return Location{}, fmt.Errorf("the blob store's URL is not of the form %s://NAME/FOLDER", scheme)
	}
	if u.User != nil || u.Port() != "" {
		return Location{}, fmt.Errorf("%s:// takes a name, not a server: give the server as ?endpoint=URL, and credentials in the environment", scheme)
	}
	l := Location{Scheme: scheme, Bucket: u.Host}
	l.Options, err = url.ParseQuery(u.RawQuery)
	if err != nil {
		return Location{}, errors.New("the options in the blob store's URL are malformed")
	}
	for option := range l.Options {
		if !slices.Contains(options, option) {
			return Location{}, fmt.Errorf("%s:// has no option %.40q, only %s", scheme, option, strings.Join(options, ", "))
		}
	}
	if folder := strings.Trim(u.Path, "/"); folder != "" {
		l.Folder = folder + "/"
	}
	return l, nil
}

// String leaves out the options.
func (l Location) String() string {
	return l.Scheme + "://" + strings.TrimSuffix(l.Bucket+"/"+l.Folder, "/")
}

// ParseEndpoint reads the URL of a server.
func ParseEndpoint(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil, errors.New("the blob store's endpoint is not of the form https://HOST:PORT")
	}
	return u, nil
}
