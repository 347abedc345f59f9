package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
)

//go:embed web
var embedded embed.FS

// contentTypes is fixed, since package mime believes the system, and some call a script text/plain.
var contentTypes = map[string]string{
	".css": "text/css; charset=utf-8",
	".js":  "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
}

// files is the browser's side of the console. It does not change once made.
type files struct {
	// version is a digest of all the files. It is part of their URLs, so browsers can keep them for good.
	version string
	byName  map[string][]byte
	page    []byte
}

// site panics only on a fault in what was compiled in.
var site = sync.OnceValue(func() *files {
	f, digest := &files{byName: map[string][]byte{}}, sha256.New()
	byType := map[string][]string{}
	err := fs.WalkDir(embedded, "web", func(name string, _ fs.DirEntry, err error) error {
		if kind := path.Ext(name); contentTypes[kind] != "" {
			short := strings.TrimPrefix(name, "web/")
			byType[kind[1:]] = append(byType[kind[1:]], short)
			f.byName[short], err = embedded.ReadFile(name)
			digest.Write(f.byName[short])
		}
		return err
	})
	f.version = hex.EncodeToString(digest.Sum(nil)[:6])
	var page bytes.Buffer
	if err == nil {
		err = template.Must(template.ParseFS(embedded, "web/index.html")).Execute(&page, struct {
			Version         string
			Styles, Scripts []string
		}{f.version, byType["css"], byType["js"]})
	}
	if err != nil {
		panic(err)
	}
	f.page = page.Bytes()
	return f
})

func (f *files) serve(w http.ResponseWriter, r *http.Request) {
	version, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, prefix), "/")
	if r.URL.Path == "/favicon.ico" {
		name = "logo.svg"
	}
	content, found := f.byName[name]
	switch {
	case r.URL.Path == "/":
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		content = f.page
	case found:
		w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
		if version == f.version { // another version is asked for only while a cluster is being upgraded
			w.Header().Set("Cache-Control", "max-age=31536000, immutable")
		}
	default:
		refuse(w, http.StatusNotFound, "the console has no such file: its page is at /")
		return
	}
	_, _ = w.Write(content)
}
