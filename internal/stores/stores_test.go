package stores_test

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/stores"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/sinks"
)

func open(t *testing.T, url string) sinks.Store {
	t.Helper()
	store, err := stores.Open(t.Context(), url)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, store.Close()) })
	return store
}

func sqliteURL(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "traces.db") }

// hangsUp returns the address of a server that ends every connection at once.
func hangsUp(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestErrorsShowNoPasswordAndSayWhetherToRetry(t *testing.T) {
	host := hangsUp(t)
	for url, malformed := range map[string]bool{
		"postgres://me:hunter2@HOST/db":                                  false,
		"postgresql://HOST/db?user=me@example.com&password=hunter2":      false,
		"mongodb://me:hunter2@HOST/db?serverSelectionTimeoutMS=100":      false,
		"postgres://me:hunter2@HOST/db?sslmode=sometimes":                true,
		"postgres://me:hunter2%zz@HOST/db":                               true,
		"postgres://me:12/hunter2@HOST/db":                               true,
		"postgres://me:12?hunter2@HOST/db":                               true,
		"postgres://me:12#hunter2@HOST/db":                               true,
		"mongodb://me:12/hunter2@HOST/db":                                true,
		"mongodb://me:x@hunter2@HOST/db":                                 true,
		"mongodb://me:hunter2@HOST/db?serverSelectionTimeoutMS=a-little": true,
		"mysql://me:hunter2@HOST/db":                                     true,
		"postgres":                                                       true,
		"sqlite:":                                                        true,
		"traces.db":                                                      true,
	} {
		store, err := stores.Open(t.Context(), strings.Replace(url, "HOST", host, 1))
		if store != nil || err == nil || strings.Contains(err.Error(), "hunter2") || errors.Is(err, sinks.ErrBadURL) != malformed {
			t.Errorf("%s: got error %v", url, err)
		}
	}
}

func TestOpenExistingMakesNoFile(t *testing.T) {
	url := sqliteURL(t)
	if _, err := stores.OpenExisting(t.Context(), url); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got error %v", err)
	}
	if _, err := os.Stat(strings.TrimPrefix(url, "sqlite:")); err == nil {
		t.Error("the file was made")
	}
}
