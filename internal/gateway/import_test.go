package gateway

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
)

func TestOnlySoManyImportsAreReadAtOnce(t *testing.T) {
	h := handler(New(Config{Bus: testkit.StartNATS(t).Bus()}))
	var running sync.WaitGroup
	var senders []io.Closer
	for range maxImports {
		body, sender := io.Pipe()
		running.Go(func() { post(h, "/v1/import", body) })
		_, err := io.WriteString(sender, "\n") // Returns once the import is reading.
		testkit.Must(t, err)
		senders = append(senders, sender)
	}

	impatient, leave := context.WithCancel(t.Context())
	leave()
	body := strings.NewReader("\n")
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(impatient, http.MethodPost, "/v1/import", body))
	if body.Len() == 0 {
		t.Error("one import too many was read")
	}

	for _, sender := range senders {
		testkit.Must(t, sender.Close())
	}
	running.Wait()
	if answer := post(h, "/v1/import", body); answer.Code != http.StatusOK {
		t.Errorf("once the others had ended, an import got %d %s", answer.Code, answer.Body)
	}
}
