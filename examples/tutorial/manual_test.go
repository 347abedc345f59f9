package main

import (
	"os"
	"strings"
	"testing"
)

func TestTheTutorialShowsTheseFiles(t *testing.T) {
	page, err := os.ReadFile("../../docs/tutorial.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"main.go", "main_test.go"} {
		if source, err := os.ReadFile(name); err != nil || !strings.Contains(string(page), "```go\n"+string(source)+"```") {
			t.Errorf("docs/tutorial.md does not have %s as it is: %v", name, err)
		}
	}
}
