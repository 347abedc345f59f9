package gridfsstore

import (
	"errors"
	"net"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/dns"
)

func TestAFailedLookupIsToldFromAMalformedString(t *testing.T) {
	system := *dns.DefaultResolver
	defer func() { *dns.DefaultResolver = system }()
	dns.DefaultResolver.LookupTXT = func(string) ([]string, error) { return nil, nil }
	dns.DefaultResolver.LookupSRV = func(_, _, name string) (string, []*net.SRV, error) {
		return "", nil, &net.DNSError{Err: "server misbehaving", Name: name}
	}
	for uri, wantLookup := range map[string]bool{
		"mongodb+srv://ann:hunter2@db.example.test/":      true,
		"mongodb+srv://ann:hunter2@db.example.test:5000/": false,
	} {
		_, err := Open(uri)
		if err == nil || errors.As(err, new(*net.DNSError)) != wantLookup || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave error %v", uri, err)
		}
	}
}
